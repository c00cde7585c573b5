//! What a service learns from its Deployment, with the stock Deployment controller at work.

use purser_proto::status::v1::status_service_client::StatusServiceClient;
use purser_proto::status::v1::{GetStatusRequest, GetStatusResponse};
use purser_tests::{Running, binary, controller_manager, eventually, run};
use serde_json::{Value, json};

use crate::support::{Cluster, condition, deployment, expect};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/purser/deployments";
const OWN: &str = "/apis/apps/v1/namespaces/purser/deployments/any-name";
const PODS: &str = "/api/v1/namespaces/purser/pods";

#[tokio::test]
async fn a_service_knows_its_rollout_and_its_end() {
    let cluster = Cluster::start().await;
    let _manager =
        controller_manager(&cluster.plane, "deployment,replicaset,garbagecollector", &[]);
    cluster.create(DEPLOYMENTS, deployment("any-name", 2, "purser:1")).await;
    let pods = finish_rollout(&cluster).await;
    let [pod, other_pod] = [0, 1].map(|index| pods[index]["metadata"]["name"].as_str().unwrap());

    let account = "system:serviceaccount:purser:purser-metrics-gateway";
    let service = in_pod(&cluster, account, pod).await;
    let status = facts_become(&service, [false, false]).await;
    assert_eq!(
        (&*status.deployment, &*status.replica, status.debug_mode),
        ("any-name", pod, false)
    );

    let blind = in_pod(&cluster, "nobody", pod).await;
    let refused = async || {
        Some(facts_become(&blind, [true, false]).await)
            .filter(|it| it.deployment_error.contains("forbidden"))
            .ok_or(())
    };
    eventually("the lookup to be refused", refused).await;
    drop(blind);

    the_lease_goes_with_the_pod(&cluster, in_pod(&cluster, account, other_pod).await, other_pod)
        .await;
    finish_rollout(&cluster).await;
    facts_become(&service, [false, false]).await;

    cluster.patch(OWN, deployment("any-name", 2, "purser:2")).await;
    let without_surge = async || {
        let status = cluster.get(OWN).await.unwrap()["status"].take();
        if status["replicas"] == 2 && status["updatedReplicas"] == 1 { Ok(()) } else { Err(status) }
    };
    eventually("one pod to be replaced", without_surge).await;
    facts_become(&service, [true, false]).await;
    people_see_the_rollout(&service).await;
    finish_rollout(&cluster).await;
    facts_become(&service, [false, false]).await;

    cluster.patch(OWN, json!({"spec": {"replicas": 0}})).await;
    facts_become(&service, [false, true]).await;
    let held = json!({"metadata": {"finalizers": ["example.test/hold"]}, "spec": {"replicas": 1}});
    cluster.patch(OWN, held).await;
    finish_rollout(&cluster).await;
    facts_become(&service, [false, false]).await;
    cluster.delete(OWN).await;
    eventually("going down", async || status_of(&service).await.going_down.then_some(()).ok_or(()))
        .await;

    cluster.patch(OWN, json!({"metadata": {"finalizers": null}})).await;
    assert!(cluster.get(OWN).await.is_err());
    let gone_at = std::time::SystemTime::now() + std::time::Duration::from_secs(1);
    eventually("several more lookups", async || {
        let beat = status_of(&service).await.heartbeat_time.unwrap();
        (std::time::SystemTime::try_from(beat).unwrap() > gone_at).then_some(()).ok_or(())
    })
    .await;
    facts_become(&service, [false, true]).await;
}

async fn in_pod(cluster: &Cluster, user: &str, pod: &str) -> Running {
    let kubeconfig = cluster.plane.kubeconfig_as(user, &[]).unwrap();
    let mut command = binary("stats-aggregator");
    command.env("POD_NAME", pod).arg("--kubeconfig").arg(kubeconfig);
    let mut service =
        Running::spawn(command, &["--namespace=purser", "--heartbeat-interval=200ms"]);
    service.ready().await;
    service
}

async fn status_of(service: &Running) -> GetStatusResponse {
    let mut client = StatusServiceClient::new(service.channel());
    client.get_status(GetStatusRequest {}).await.unwrap().into_inner()
}

/// Rolling update, and going down.
async fn facts_become(service: &Running, facts: [bool; 2]) -> GetStatusResponse {
    eventually(&format!("the facts {facts:?}"), async || {
        let status = status_of(service).await;
        if [status.rolling_update, status.going_down] == facts { Ok(status) } else { Err(status) }
    })
    .await
}

/// Does the kubelet's part, and returns the pods.
async fn finish_rollout(cluster: &Cluster) -> Value {
    let ready =
        json!({"status": {"phase": "Running", "conditions": [condition("Ready", "True", "", 1)]}});
    eventually("the rollout to finish", async || {
        let pods = cluster.get(PODS).await.unwrap()["items"].take();
        for pod in pods.as_array().unwrap() {
            let path = format!("{PODS}/{}/status", pod["metadata"]["name"].as_str().unwrap());
            // The pod may be gone by now.
            let _ = cluster.send("PATCH", &path, &ready).await;
        }
        let own = cluster.get(OWN).await.unwrap();
        let (status, wanted) = (&own["status"], &own["spec"]["replicas"]);
        let is_done = status["observedGeneration"] == own["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|it| status[it] == *wanted)
            && *wanted
                == pods
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| it["status"]["phase"] == "Running")
                    .count();
        if is_done { Ok(pods) } else { Err(own) }
    })
    .await
}

async fn the_lease_goes_with_the_pod(cluster: &Cluster, mut service: Running, pod: &str) {
    let leases = "/apis/coordination.k8s.io/v1/namespaces/purser/leases";
    let lease = format!("{leases}/purser-health-stats-aggregator-{pod}");
    eventually("the Lease", async || cluster.get(&lease).await).await;
    service.process.kill();
    cluster.delete(&format!("{PODS}/{pod}")).await;
    eventually("the Lease to go", async || cluster.get(&lease).await.err().ok_or("it is there"))
        .await;
}

async fn people_see_the_rollout(service: &Running) {
    let gateway =
        Running::start("metrics-gateway", &["--stats-aggregator", &service.grpc_url()]).await;
    for (fact, of_service, of_gateway) in
        [("rolling_update", 1, 0), ("going_down", 0, 0), ("debug_mode", 0, 1)]
    {
        let expected = [
            format!("'stats-aggregator'}} {of_service}"),
            format!("'metrics-gateway'}} {of_gateway}"),
        ];
        expect(
            &gateway,
            &format!("purser_component_{fact}{{component="),
            &[&expected[0], &expected[1]],
        )
        .await;
    }
    let shown = run(binary("purser"), &["status", "--metrics-gateway", &gateway.grpc_url()], "")
        .await
        .stdout;
    assert!(shown.contains("rolling update") && shown.contains("outside a pod"), "{shown}");
}
