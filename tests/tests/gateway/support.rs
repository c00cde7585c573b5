use std::net::SocketAddr;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest};
use purser_tests::{
    ControlPlane, Running, checkout, control_plane, crd, eventually, kubectl, run, send, tool,
};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

const ACCOUNT: &str = "system:serviceaccount:purser:purser-metrics-gateway";

/// A control plane with the namespace `purser` and the gateway's documented roles.
pub struct Cluster {
    pub plane: ControlPlane,
}

impl Cluster {
    pub async fn start() -> Self {
        let cluster = Self { plane: control_plane().await };
        for name in ["purser", "openshift-config"] {
            cluster.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        }
        let roles = checkout("docs/examples/metrics-gateway-roles.yaml");
        let args = ["create", "--validate=false", "-f", roles.to_str().unwrap()];
        run(kubectl(cluster.plane.kubeconfig()), &args, "").await.success();
        cluster.await_last_right().await;
        cluster
    }

    /// The authorizer learns of a binding a moment after it is made.
    async fn await_last_right(&self) {
        let attributes = json!({"verb": "create", "resource": "configmaps", "namespace": "purser"});
        let review = json!({"spec": {"user": ACCOUNT, "resourceAttributes": attributes}});
        eventually("the gateway's rights", async || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let status = self.create(path, review.clone()).await["status"].take();
            if status["allowed"] == true { Ok(()) } else { Err(status) }
        })
        .await;
    }

    /// A gateway with only the documented rights.
    pub async fn gateway(&self, args: &[&str]) -> Running {
        self.gateway_as(ACCOUNT, args).await
    }

    pub async fn gateway_as(&self, user: &str, args: &[&str]) -> Running {
        let kubeconfig = self.plane.kubeconfig_as(user, &[]).unwrap();
        let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
        let usual = [&kubeconfig, "--namespace=purser", "--version-poll-interval=200ms"];
        Running::start("metrics-gateway", &[&usual, args].concat()).await
    }

    pub fn admin_flag(&self) -> String {
        format!("--kubeconfig={}", self.plane.kubeconfig().display())
    }

    /// Lets the gateway watch every kind of a group.
    pub async fn allow(&self, group: &str) {
        let (rbac, name) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": group}));
        let rule = json!({"apiGroups": [group], "resources": ["*"], "verbs": ["list", "watch"]});
        self.create(&format!("{rbac}/clusterroles"), json!({"metadata": name, "rules": [rule]}))
            .await;
        let binding = json!({
            "metadata": name,
            "roleRef": {"kind": "ClusterRole", "name": group},
            "subjects": [{"kind": "User", "name": ACCOUNT}],
        });
        self.create(&format!("{rbac}/clusterrolebindings"), binding).await;
    }

    /// A kind of version v1 that keeps whatever it is given. Returns its list's path.
    pub async fn define(&self, group: &str, kind: &str, scope: &str) -> String {
        let plural = format!("{}s", kind.to_lowercase());
        let definition = crd(group, "v1", kind, &plural, scope);
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        let path = format!("/apis/{group}/v1/{plural}");
        eventually("the kind", async || self.get(&path).await).await;
        path
    }

    pub async fn get(&self, path: &str) -> kube::Result<Value> {
        self.send("GET", path, &Value::Null).await
    }

    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.send("POST", path, &object).await.expect(path)
    }

    pub async fn patch(&self, path: &str, changes: Value) {
        self.send("PATCH", path, &changes).await.expect(path);
    }

    pub async fn delete(&self, path: &str) {
        self.send("DELETE", path, &Value::Null).await.expect(path);
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        send(&self.plane.client(), method, path, body).await
    }

    pub fn write_file(&self, name: &str, text: &str) -> String {
        let path = self.plane.folder().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }
}

/// `seconds` after the epoch.
pub fn at(seconds: i64) -> String {
    k8s_openapi::jiff::Timestamp::from_second(seconds).unwrap().to_string()
}

pub fn unix_seconds(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_second()
}

pub fn condition(name: &str, status: &str, reason: &str, since: i64) -> Value {
    json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": at(since)})
}

pub fn deployment(name: &str, replicas: u32, image: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// The lines that begin with `prefix`, without it, and with `'` for `"`.
pub fn lines(exposition: &str, prefix: &str) -> Vec<String> {
    let prefix = prefix.replace('\'', "\"");
    let matching = exposition.lines().filter_map(|line| line.strip_prefix(&prefix));
    matching.map(|rest| rest.replace('"', "'")).collect()
}

/// Waits until [`lines`] gives exactly `expected`.
pub async fn expect(gateway: &Running, prefix: &str, expected: &[&str]) {
    eventually(&format!("{prefix} to be {expected:#?}"), async || {
        let found = lines(&gateway.metrics().await, prefix);
        if found == expected { Ok(()) } else { Err(found) }
    })
    .await;
}

pub async fn assert_promtool_accepts(gateway: &Running) {
    run(tool("promtool"), &["check", "metrics"], &gateway.metrics().await).await.success();
}

/// One evaluation of 3 ms.
pub fn stat(policy: &str, engine: &str) -> PolicyStat {
    let validation_time = std::time::Duration::from_millis(3).try_into().ok();
    PolicyStat {
        policy: policy.into(),
        engine: engine.into(),
        validation_time,
        ..Default::default()
    }
}

pub async fn report(aggregator: &Running, stats: Vec<PolicyStat>) {
    let request = ReportRequest { stats, ..Default::default() };
    StatsServiceClient::new(aggregator.channel()).report(request).await.unwrap();
}

/// Sends each new connection to the next replica, as a Service does.
pub async fn balance(replicas: [SocketAddr; 2]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        for replica in replicas.into_iter().cycle() {
            let (mut client, _) = listener.accept().await.unwrap();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(replica).await?)
                    .await
            });
        }
    });
    address
}
