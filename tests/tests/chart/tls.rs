//! The chart's TLS Job, run as a process with the Job's own arguments and rights.

use k8s_openapi::ByteString;
use purser_tests::{
    ControlPlane, Output, Running, binary, control_plane, eventually, kubectl, run, tool,
};
use serde_json::{Value, json};

use crate::{args_of, everything, get, install, named, of_kind, render};

async fn run_job(cluster: &ControlPlane, values: Value) -> Output {
    let kubeconfig = cluster.kubeconfig_as("system:serviceaccount:purser:purser-tls", &[]).unwrap();
    let objects = render(values).await;
    let mut args = args_of(of_kind(&objects, "Job")[0]);
    args.extend(["--namespace=purser", "--kubeconfig", kubeconfig.to_str().unwrap()]);
    eventually("the Job's rights", async || {
        let output = run(binary("purser"), &args, "").await;
        if output.stderr.contains("forbidden") { Err(output) } else { Ok(output) }
    })
    .await
}

async fn data(cluster: &ControlPlane, object: &str) -> Value {
    get(cluster, &[object, "-n", "purser"]).await["data"].take()
}

async fn set_secret(cluster: &ControlPlane, name: &str, entries: Value) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries});
    let args = ["apply", "--server-side", "--force-conflicts", "-n", "purser", "-f-"];
    run(kubectl(cluster.kubeconfig()), &args, &secret.to_string()).await.success();
}

#[tokio::test]
async fn no_manifest_holds_a_key() {
    let objects = render(everything()).await;
    let secrets = of_kind(&objects, "Secret");
    // The CA's, each service's, the webhook's and the Signers'.
    assert_eq!(secrets.len(), 7);
    assert!(secrets.iter().all(|it| it["data"].is_null() && it["stringData"].is_null()));
    assert_eq!(objects, render(everything()).await);
}

#[tokio::test]
async fn keys_survive_an_upgrade_and_a_damaged_one_is_replaced_alone() {
    const GATEWAY: &str = "secret/purser-metrics-gateway-tls";
    let cluster = control_plane().await;
    install(&cluster, "purser", "purser", json!({})).await;
    let first = run_job(&cluster, json!({})).await.success();
    assert!(!first.contains("PRIVATE"), "{first}");
    let (ca, gateway) = (data(&cluster, "secret/purser-ca").await, data(&cluster, GATEWAY).await);
    assert!(ca["tls.key"].is_string());
    assert_eq!(gateway["ca.crt"], ca["tls.crt"]);

    install(&cluster, "purser", "purser", everything()).await;
    assert_eq!(data(&cluster, GATEWAY).await, gateway);
    let second = run_job(&cluster, everything()).await.success();
    assert_eq!(second, first.replace("written", "unchanged"));

    set_secret(&cluster, "purser-metrics-gateway-tls", json!({"tls.key": "rubbish"})).await;
    let third = run_job(&cluster, everything()).await.success();
    let written: Vec<_> = third.lines().filter(|line| line.ends_with("written")).collect();
    assert_eq!(written, [format!("{GATEWAY} written")]);
}

/// The files that the pods of an aggregator and of a csr-signer would mount now.
struct Mounted {
    folder: tempfile::TempDir,
    aggregator: Running,
}

impl Mounted {
    async fn now(cluster: &ControlPlane) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for service in ["stats-aggregator", "csr-signer"] {
            let files = data(cluster, &format!("secret/purser-{service}-tls")).await;
            for (name, contents) in files.as_object().unwrap() {
                let bytes: ByteString = serde_json::from_value(contents.clone()).unwrap();
                std::fs::write(folder.path().join(format!("{service}-{name}")), bytes.0).unwrap();
            }
        }
        let flags =
            [("tls-cert", "tls.crt"), ("tls-private-key", "tls.key"), ("client-ca", "ca.crt")].map(
                |(flag, it)| {
                    format!("--{flag}-file={}/stats-aggregator-{it}", folder.path().display())
                },
            );
        let args = [&*flags[0], &flags[1], &flags[2], "--store=sqlite://stats.db"];
        Self { aggregator: Running::start("stats-aggregator", &args).await, folder }
    }

    async fn can_call(&self, server: &Self) -> bool {
        let mut command = tool("grpcurl");
        command.current_dir(&self.folder).args([
            "-cacert=csr-signer-ca.crt",
            "-cert=csr-signer-tls.crt",
            "-key=csr-signer-tls.key",
            "-authority=purser-stats-aggregator",
            "-connect-timeout=60",
        ]);
        let address = server.aggregator.grpc.to_string();
        run(command, &[&address, "grpc.health.v1.Health/Check"], "").await.code == Some(0)
    }
}

#[tokio::test]
async fn in_a_rotation_pods_that_are_one_step_apart_can_call_each_other() {
    let cluster = control_plane().await;
    install(&cluster, "purser", "purser", json!({})).await;
    run_job(&cluster, json!({})).await.success();
    let published = async || data(&cluster, "configmap/purser-ca").await["ca.crt"].to_string();
    let (old_ca, mut steps) = (published().await, vec![Mounted::now(&cluster).await]);
    for (step, cas) in [(1, 2), (2, 2), (3, 1)] {
        let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
        let args = ["tls", "rotate", "--namespace=purser", &kubeconfig, "--overlap=0s", "--step"];
        let said = run(binary("purser"), &args, "").await.success();
        assert!(said.contains(&format!("Step {step} of 3")), "{said}");
        // The daily Job neither takes a step nor undoes one.
        assert!(!run_job(&cluster, json!({})).await.success().contains("written"));
        assert_eq!(published().await.matches("BEGIN").count(), cas);
        steps.push(Mounted::now(&cluster).await);
    }
    for (step, pair) in steps.windows(2).enumerate() {
        assert!(pair[0].can_call(&pair[1]).await && pair[1].can_call(&pair[0]).await, "{step}");
    }
    assert!(!steps[0].can_call(&steps[3]).await && published().await != old_ca);
    assert_eq!(data(&cluster, "secret/purser-ca").await.as_object().unwrap().len(), 2);
}

/// cert-manager cannot be installed from conda-forge, so the test makes the Secret that it would.
#[tokio::test]
async fn with_cert_manager_the_job_only_publishes_the_ca() {
    let values = json!({"tls": {"certManager": {"enabled": true}}});
    let objects = render(values.clone()).await;
    assert_eq!(of_kind(&objects, "Secret"), [named(&objects, "Secret", "purser-quota-webhook")]);
    let signer = &named(&objects, "Certificate", "purser-csr-signer")["spec"];
    assert_eq!(signer["secretName"], "purser-csr-signer-cert");
    assert_eq!(signer["subject"]["organizations"], json!(["purser:report"]));
    named(&objects, "Issuer", signer["issuerRef"]["name"].as_str().unwrap());

    let cluster = control_plane().await;
    install(&cluster, "purser", "purser", json!({})).await;
    let role = named(&objects, "Role", "purser-tls").to_string();
    run(kubectl(cluster.kubeconfig()), &["replace", "-f-"], &role).await.success();
    set_secret(&cluster, "purser-csr-signer-cert", json!({"tls.crt": ""})).await;
    let error = run_job(&cluster, values.clone()).await.failure();
    assert!(error.contains("cannot use ca.crt of the Secret purser-csr-signer-cert"), "{error}");

    let ca = std::fs::read_to_string(cluster.ca_cert_file()).unwrap();
    set_secret(&cluster, "purser-csr-signer-cert", json!({"ca.crt": ca})).await;
    run_job(&cluster, values).await.success();
    assert_eq!(data(&cluster, "configmap/purser-ca").await, json!({"ca.crt": ca}));
}
