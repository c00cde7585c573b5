//! The rules of 1.35 and later, on a 1.34 with their feature gate on that poses as newer. The
//! scheduler's claims are real; the API server's own quota admission stays that of 1.34.

use purser_service::Cluster;
use purser_tests::quota_cluster::{
    QUOTAS, QuotaCluster, Refused, Replica, assert_refused, path, pod,
};
use purser_tests::{Options, Posing, Process, Running, binary, eventually, run, send, tool};
use serde_json::{Value, json};

const GATE: &str = "--feature-gates=DRAExtendedResource=true";
const DRA: &str = "/apis/resource.k8s.io/v1";
const GPUS: &str = "requests.nvidia.com/gpu";
const IMPLICIT: &str = "requests.deviceclass.resource.kubernetes.io/gpus";

fn claims(namespace: &str) -> String {
    format!("{DRA}/namespaces/{namespace}/resourceclaims")
}

fn claim(name: &str, count: u32) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpus", "count": count}});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}})
}

fn gpu_pod(name: &str, count: u32) -> Value {
    let mut pod = pod(name, "1m");
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": count});
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    pod
}

/// A Node whose GPUs only a DRA driver offers.
async fn add_devices(cluster: &QuotaCluster) {
    let devices = Vec::from_iter((0..8).map(|it| json!({"name": format!("gpu-{it}")})));
    let pool = json!({"name": "n", "generation": 1, "resourceSliceCount": 1});
    let slice =
        json!({"driver": "gpu.example.com", "nodeName": "n", "pool": pool, "devices": devices});
    for (collection, object) in [
        (
            "/api/v1/nodes".into(),
            json!({"metadata": {"name": "n"}, "status": {"capacity": {"pods": 10, "cpu": 1}}}),
        ),
        (
            format!("{DRA}/deviceclasses"),
            json!({"metadata": {"name": "gpus"}, "spec": {"extendedResourceName": "nvidia.com/gpu"}}),
        ),
        (format!("{DRA}/resourceslices"), json!({"metadata": {"name": "n"}, "spec": slice})),
    ] {
        cluster.send("POST", &collection, object).await.unwrap();
    }
}

fn scheduler(cluster: &QuotaCluster) -> Process {
    let kubeconfig =
        cluster.plane.kubeconfig_as("system:kube-scheduler", &["system:authenticated"]).unwrap();
    let mut command = tool("kube-scheduler");
    command.args([GATE, "--secure-port=0", "--leader-elect=false", "--kubeconfig"]).arg(kubeconfig);
    Process::spawn(&mut command, &cluster.plane.folder().join("kube-scheduler.log")).unwrap()
}

#[tokio::test]
async fn gpus_in_claims_count_once_from_the_upgrade_on() {
    let options = Options { apiserver_args: vec![GATE.into()], ..Options::default() };
    let mut cluster = QuotaCluster::start_with(&options, binary("purser")).await;
    let server = Posing::start(&cluster.kubeconfig, "v1.34.3").await;
    cluster.kubeconfig = server.kubeconfig.clone();
    let writer = "create clusterrole status --verb=update --resource=resourcequotas/status";
    let binding =
        "create clusterrolebinding status --clusterrole=status --serviceaccount=purser:quota-sync";
    for command in [writer, binding] {
        cluster.kubectl(&Vec::from_iter(command.split(' ')), "").await.success();
    }
    let replica = cluster.replica(&["--resource-quotas=manage"]).await;
    add_devices(&cluster).await;
    cluster.team("team", 2, json!({"hard": {GPUS: 4}})).await;
    let selector = json!({"matchLabels": {"team": "team"}});
    cluster
        .add_quota(
            "class",
            json!({"namespaceSelector": selector, "hard": {IMPLICIT: 9, "pods": 9}}),
        )
        .await;
    let own = json!({"metadata": {"name": "own"}, "spec": {"hard": {GPUS: 9, IMPLICIT: 9}}});
    cluster.create("team-0", "resourcequotas", own).await.unwrap();
    let own_uses = async |used| {
        cluster.expect_value(&path("team-0", "resourcequotas/own"), "/status/used", used).await
    };

    cluster.send("POST", &claims("team-0"), claim("by-hand", 1)).await.unwrap();
    let condition = cluster.expect_reason("class", "UncountedResource").await;
    assert!(condition["message"].as_str().unwrap().starts_with(IMPLICIT), "{condition}");
    own_uses(json!({GPUS: "0"})).await;
    cluster.expect_settled("team", json!({GPUS: "0"})).await;

    server.upgrade_to("v1.36.1-eks-1");
    own_uses(json!({GPUS: "1", IMPLICIT: "1"})).await;
    cluster.expect_settled("team", json!({GPUS: "1"})).await;
    cluster.expect_reason("class", "Enforcing").await;
    cluster
        .expect_value(&format!("{QUOTAS}/team"), "/status/conditions/1/reason", json!("Limiting"))
        .await;
    assert_refused(
        cluster.send("POST", &claims("team-1"), claim("large", 4)).await,
        403,
        "exceeded quota: team",
    );
    manifests_are_checked(&replica).await;

    // The pod fills the quota, so its claim gets in only if it costs nothing.
    let pod = cluster.create("team-0", "pods", gpu_pod("train", 3)).await.unwrap();
    cluster.expect_settled("team", json!({GPUS: "4"})).await;
    assert_refused(a_tenants_claim_for(&cluster, &pod).await, 403, "exceeded quota: team");
    let _scheduler = scheduler(&cluster);
    cluster.expect_value(&path("team-0", "pods/train"), "/spec/nodeName", json!("n")).await;
    assert_eq!(cluster.items(&claims("team-0")).await.len(), 2);
    own_uses(json!({GPUS: "4", IMPLICIT: "4"})).await;
    cluster.expect_settled("class", json!({IMPLICIT: "4", "pods": "1"})).await;
    cluster.expect_settled("team", json!({GPUS: "4"})).await;

    cluster.delete(&format!("{}/by-hand", claims("team-0"))).await;
    cluster.expect_settled("team", json!({GPUS: "3"})).await;
    let burst = (0..10).map(|it| claim(&format!("burst-{it}"), 1));
    let burst = burst.map(async |it| cluster.send("POST", &claims("team-1"), it).await.is_ok());
    assert_eq!(futures::future::join_all(burst).await.into_iter().filter(|it| *it).count(), 1);
}

async fn a_tenants_claim_for(cluster: &QuotaCluster, pod: &Value) -> Result<Value, Refused> {
    for command in [
        "create role tenant --verb=create --resource=resourceclaims",
        "create rolebinding tenant --role=tenant --user=tenant",
    ] {
        cluster
            .kubectl(&Vec::from_iter(command.split(' ').chain(["-n", "team-0"])), "")
            .await
            .success();
    }
    let mut forged = claim("forged", 3);
    forged["metadata"]["annotations"] =
        json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    forged["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "train", "uid": pod["metadata"]["uid"], "controller": true}]);
    let tenant = cluster.plane.kubeconfig_as("tenant", &[]).unwrap();
    let client = Cluster::from_kubeconfig(&tenant).await.unwrap().client;
    eventually("the tenant's rights", async || {
        match send(&client, "POST", &claims("team-0"), &forged).await {
            Err(kube::Error::Api(it)) if !it.message.contains("cannot create") => {
                Ok(Err(Refused { code: it.code, message: it.message }))
            }
            other => other.map(Ok),
        }
    })
    .await
}

/// Three GPUs are free.
async fn manifests_are_checked(replica: &Replica) {
    let template = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": "gpu"}, "spec": {"spec": claim("", 1)["spec"]}});
    let job = |pods: u32| {
        let mut spec = pod("", "1m")["spec"].take();
        spec["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": {"parallelism": pods, "template": {"spec": spec}}});
        format!("{template}\n---\n{job}")
    };
    let again = format!("{}\n---\n{}", claim("by-hand", 1), gpu_pod("a", 3));
    for (manifest, code) in [(job(3), 0), (job(4), 1), (claim("a", 4).to_string(), 1), (again, 0)] {
        let args = [
            "quota",
            "--quota-sync",
            &replica.service.grpc_url(),
            "check",
            "-n",
            "team-0",
            "-f",
            "-",
        ];
        let output = run(binary("purser"), &args, &manifest).await;
        assert_eq!(output.code, Some(code), "{manifest}: {output:?}");
        assert_eq!(output.stdout.matches(GPUS).count(), 2, "{}", output.stdout);
    }
}

#[tokio::test]
async fn a_version_newer_than_any_that_is_known_is_warned_of() {
    const WARNING: &str = "Kubernetes 1.38 is newer than this purser";
    let plane = purser_tests::control_plane().await;
    let server = Posing::start(plane.kubeconfig(), "v1.38.0").await;
    let quota_sync =
        Running::start("quota-sync", &["--kubeconfig", server.kubeconfig.to_str().unwrap()]).await;
    let gateway =
        Running::start("metrics-gateway", &["--quota-sync", &quota_sync.grpc_url()]).await;
    eventually("the warning", async || {
        let status =
            run(binary("purser"), &["status", "--metrics-gateway", &gateway.grpc_url()], "").await;
        Some(status).filter(|it| it.stdout.contains(WARNING) && it.code == Some(0)).ok_or("none")
    })
    .await;
    assert!(quota_sync.process.log().contains(WARNING));
}
