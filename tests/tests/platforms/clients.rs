//! kubectl connects with each of these kubeconfigs, and so must a service.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use purser_service::{Cluster, error_chain};
use purser_tests::{
    ControlPlane, Port, Process, Running, binary, control_plane, eventually, run, scenarios, send,
    tool, v1_certificate,
};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use serde_json::{Value, json};

scenarios! {
    SideBySide on Fixture:
    kubeconfigs_are_read_as_kubectl_reads_them,
    a_v1_client_certificate_is_presented,
    a_plugins_certificate_is_renewed,
    a_plugin_runs_again_when_it_says_and_its_output_is_never_quoted,
    proxies_carry_the_connection,
    an_error_names_the_address_and_the_reason,
}

struct Fixture {
    plane: ControlPlane,
    admin: Value,
}

impl Fixture {
    async fn start() -> Self {
        let plane = control_plane().await;
        let admin = fs::read_to_string(plane.kubeconfig()).unwrap().parse().unwrap();
        Self { plane, admin }
    }

    fn write(&self, name: &str, text: impl ToString) -> String {
        let path = self.plane.folder().join(name);
        fs::write(&path, text.to_string()).unwrap();
        path.to_str().unwrap().into()
    }

    fn with_user(&self, name: &str, user: Value) -> String {
        let mut config = self.admin.clone();
        config["users"][0]["user"] = user;
        self.write(name, config)
    }

    /// The administrator's kubeconfig, with other fields for its cluster.
    fn with_cluster(&self, name: &str, fields: Value) -> String {
        let mut config = self.admin.clone();
        let cluster = &mut config["clusters"][0]["cluster"];
        *cluster = purser_tests::chart::merged(cluster.take(), fields);
        self.write(name, config)
    }

    /// Runs kubectl, and then a service until it is ready.
    async fn both_connect(&self, environment: &[(&str, &str)]) -> Running {
        let (mut kubectl, mut service) = (tool("kubectl"), binary("csr-signer"));
        for command in [&mut kubectl, &mut service] {
            command.env_remove("NO_PROXY").env_remove("no_proxy").envs(environment.iter().copied());
        }
        kubectl.arg("--cache-dir").arg(self.plane.folder().join("cache"));
        run(kubectl, &["get", "--raw=/api/v1/nodes"], "").await.success();
        let mut service = Running::spawn(service, &["--leader-elect=false"]);
        service.ready().await;
        service
    }
}

async fn list_nodes(cluster: &Cluster) -> Result<Value, String> {
    send(&cluster.client, "GET", "/api/v1/nodes", &Value::Null).await.map_err(|it| error_chain(&it))
}

async fn connect(kubeconfig: &str) -> Cluster {
    Cluster::from_kubeconfig(Path::new(kubeconfig)).await.unwrap()
}

async fn kubeconfigs_are_read_as_kubectl_reads_them(fixture: &Fixture) {
    let ca =
        fixture.admin["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    let wrapped = Vec::from_iter(ca.as_bytes().chunks(64).map(|it| str::from_utf8(it).unwrap()))
        .join("\n      ");
    let first = fixture.write("first", "current-context: ''\nclusters: null\npreferences: {}\n");
    let second = fixture.write(
        "second",
        format!(
            "\
current-context: a
clusters:
- name: a
  cluster:
    server: {}
    certificate-authority: ''
    proxy-url: ''
    certificate-authority-data: |
      {wrapped}
contexts:
- {{name: a, context: {{cluster: a, user: a, namespace: ''}}}}
- {{name: unused, context: {{namespace: b}}}}
users:
- {{name: a, user: {{token: {}, client-certificate: '', exec: null}}}}
- {{name: unused, user: {{auth-provider: {{name: gcp, config: null}}}}}}
",
            fixture.plane.url(),
            fixture.admin["users"][0]["user"]["token"]
        ),
    );
    let missing = format!("{first}-missing");
    fixture.both_connect(&[("KUBECONFIG", &format!("{missing}:{first}::{second}"))]).await;
    assert_eq!(connect(&second).await.namespace, "default");

    let mut service = binary("csr-signer");
    service.env("KUBECONFIG", &missing);
    let error = run(service, &[], "").await.failure();
    assert!(error.contains(&format!("there is no file {missing}")), "{error}");
}

async fn a_v1_client_certificate_is_presented(fixture: &Fixture) {
    let signing = "-CA ca.crt -CAkey ca.key -days 1";
    v1_certificate(fixture.plane.folder(), "old", "/CN=old/O=system:masters", signing).await;
    let user = json!({"client-certificate": "old.crt", "client-key": "old.key"});
    fixture.both_connect(&[("KUBECONFIG", &fixture.with_user("v1", user))]).await;

    let read = |it| fs::read_to_string(fixture.plane.folder().join(it)).unwrap();
    let kubeconfig = with_plugin(fixture, "v1-plugin", &read("old.crt"), &read("old.key"));
    fixture.both_connect(&[("KUBECONFIG", &kubeconfig)]).await;
}

/// Writes a plugin that prints this pair, in place of any earlier one, and a kubeconfig for it.
fn with_plugin(fixture: &Fixture, name: &str, certificate: &str, key: &str) -> String {
    let version = "client.authentication.k8s.io/v1";
    let status = json!({"clientCertificateData": certificate, "clientKeyData": key});
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let (next, path) = (
        fixture.write(&format!("{name}.next"), answer),
        fixture.plane.folder().join(format!("{name}.json")),
    );
    fs::rename(next, &path).unwrap();
    let exec = json!({"apiVersion": version, "command": "cat", "args": [path], "interactiveMode": "Never"});
    fixture.with_user(name, json!({"exec": exec}))
}

async fn a_plugins_certificate_is_renewed(fixture: &Fixture) {
    let ca_key =
        KeyPair::from_pem(&fs::read_to_string(fixture.plane.ca_key_file()).unwrap()).unwrap();
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "purser-dev-ca");
    let issuer = Issuer::new(ca, ca_key);
    let issue = |seconds| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        params.not_after = (SystemTime::now() + Duration::from_secs(seconds)).into();
        with_plugin(
            fixture,
            "plugin",
            &params.signed_by(&key, &issuer).unwrap().pem(),
            &key.serialize_pem(),
        )
    };
    let cluster = connect(&issue(5)).await;
    eventually("the first certificate to expire", async || {
        list_nodes(&cluster).await.err().filter(|it| it.contains("Unauthorized")).ok_or("it works")
    })
    .await;
    issue(3600);
    eventually("the next one to be used", async || list_nodes(&cluster).await).await;
}

async fn a_plugin_runs_again_when_it_says_and_its_output_is_never_quoted(fixture: &Fixture) {
    let (token, runs) = (&fixture.admin["users"][0]["user"]["token"], fixture.write("runs", ""));
    let with_script = |script: &str, expiry: &str| {
        let status = json!({"token": token, "expirationTimestamp": expiry});
        let answer = json!({"name": "ANSWER", "value": json!({"status": status}).to_string()});
        let exec = json!({"command": "sh", "args": ["-c", script, "VERSION"], "env": [answer]});
        let path = fixture.with_user("script", json!({"exec": exec}));
        fixture.write("script", fs::read_to_string(path).unwrap().replace("\"VERSION\"", "1.10"))
    };
    let script = format!("echo $0 >>{runs}; echo \"$ANSWER\"; test $(wc -l <{runs}) != 2");
    let cluster = connect(&with_script(&script, "2020-01-01T00:00:00Z")).await;
    eventually("a run after the one that fails", async || {
        list_nodes(&cluster).await.unwrap();
        let runs = fs::read_to_string(&runs).unwrap();
        runs.starts_with("1.10\n1.10\n1.10\n").then_some(()).ok_or(runs)
    })
    .await;

    for (script, cause) in [
        ("echo \"$ANSWER\"; exit 3", "sh failed with exit status: 3"),
        ("echo Logged in: ok; echo \"$ANSWER\"", "sh printed no ExecCredential"),
        ("echo '{\"status\": {}}'", "sh gave neither a token nor a certificate with its key"),
    ] {
        let path = with_script(script, "2100-01-01T00:00:00Z");
        let error = error_chain(&Cluster::from_kubeconfig(Path::new(&path)).await.err().unwrap());
        assert!(error.ends_with(cause) && !error.contains(token.as_str().unwrap()), "{error}");
    }
}

async fn proxies_carry_the_connection(fixture: &Fixture) {
    let [http, socks, closed] = [(); 3].map(|()| Port::reserve().unwrap());
    let settings = format!(
        "Listen 127.0.0.1\nPort {}\nLogLevel Connect\nBasicAuth me hunter2\n",
        http.address().port()
    );
    let log = |name| fixture.plane.folder().join(name);
    let settings = fixture.write("tinyproxy.conf", settings);
    let tinyproxy =
        Process::spawn(tool("tinyproxy").args(["-d", "-c", &settings]), &log("tinyproxy.log"))
            .unwrap();
    let socks_args =
        ["-i", "127.0.0.1", "-p", &socks.address().port().to_string(), "-u", "me", "-P", "hunter2"];
    let _microsocks =
        Process::spawn(tool("microsocks").args(socks_args), &log("microsocks.log")).unwrap();
    for port in [&http, &socks] {
        eventually("a proxy", async || tokio::net::TcpStream::connect(port.address()).await).await;
    }

    for url in [format!("http://me:hunter2@{http}"), format!("socks5://me:hunter2@{socks}")] {
        let kubeconfig = fixture.with_cluster("proxied", json!({"proxy-url": url}));
        fixture.both_connect(&[("KUBECONFIG", &kubeconfig)]).await;
        let wrong = fixture
            .with_cluster("proxied", json!({"proxy-url": url.replace("hunter2", "hunter3")}));
        let error = list_nodes(&connect(&wrong).await).await.unwrap_err();
        let proxy = url.replace("me:hunter2@", "");
        assert!(
            error.contains(&format!("through the proxy {proxy}: ")) && !error.contains("hunter"),
            "{error}"
        );
    }

    // This address leads to loopback, and is not called so.
    let server = fixture.plane.url().replace("127.0.0.1", "0.0.0.0");
    let remote =
        fixture.with_cluster("remote", json!({"server": server, "tls-server-name": "localhost"}));
    let tunnels = || tinyproxy.log().matches("CONNECT 0.0.0.0").count();
    let proxy = format!("me:hunter2@{http}");
    let service = fixture.both_connect(&[("KUBECONFIG", &remote), ("HTTPS_PROXY", &proxy)]).await;
    assert!(tunnels() >= 2 && !service.process.log().contains("hunter2"), "{}", tinyproxy.log());
    let (dead, local) = (format!("http://{closed}"), fixture.plane.kubeconfig().to_str().unwrap());
    fixture.both_connect(&[("KUBECONFIG", local), ("HTTPS_PROXY", "not a URL")]).await;
    fixture
        .both_connect(&[
            ("KUBECONFIG", &remote),
            ("HTTPS_PROXY", &dead),
            ("NO_PROXY", "a.test, 0.0.0.0"),
        ])
        .await;
}

async fn an_error_names_the_address_and_the_reason(fixture: &Fixture) {
    let closed = Port::reserve().unwrap();
    let real = fixture.plane.url().replace("https://", "");
    for (fields, address, reason) in [
        (json!({"server": format!("https://{closed}")}), closed.to_string(), "Connection refused"),
        (json!({"tls-server-name": "other.test"}), real, "not valid for name"),
    ] {
        let kubeconfig = fixture.with_cluster("unreachable", fields);
        let error = run(
            binary("purser"),
            &["status", "--purser-namespace=purser", "--kubeconfig", &kubeconfig],
            "",
        )
        .await
        .failure();
        assert!(error.contains(&format!("cannot reach the API server at {address}: ")), "{error}");
        assert_eq!(error.matches(reason).count(), 1, "{error}");
    }
}
