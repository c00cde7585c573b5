//! Events as Gatekeeper writes them, on a real API server; and replicas that share the reading.

use purser_api_helpers::FiguresExt;
use purser_proto::stats::v1::Precision;
use purser_tests::{Postgres, Running, checkout, control_plane, crd, create_awkward, send};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

const SOURCE: &str = "gatekeeper-events";
const OWNER: &str = "K8sRequiredLabels/owner";

fn event(name: &str, reason: &str, process: &str, namespace: &str, count: u32) -> Value {
    let annotations = json!({
        "process": process, "event_type": "violation", "resource_namespace": namespace,
        "constraint_kind": "K8sRequiredLabels", "constraint_name": "owner",
    });
    json!({
        "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": reason, "count": count,
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "involvedObject": {"kind": "Pod", "name": name, "namespace": "default"},
        "source": {"component": "gatekeeper-webhook"},
    })
}

#[tokio::test]
async fn denials_count_by_constraint_and_one_replica_at_a_time_reads_them() {
    let (database, cluster) = (Postgres::start(), control_plane().await);
    let kubeconfig = with_documented_rights(&cluster, "--watch-gatekeeper").await;
    let flags = [
        &kubeconfig,
        "--watch-gatekeeper",
        "--retire-after=2s",
        QUICKLY,
        "--store",
        &database.url(),
    ];
    let mut first = Running::start(AGGREGATOR, &flags).await;
    more_rounds(&first, SOURCE, 0).await;
    let mut second = Running::start(AGGREGATOR, &flags).await;

    let group = "constraints.gatekeeper.sh";
    apply(&cluster, &[crd(group, "v1beta1", "K8sRequiredLabels", "k8srequiredlabels", "Cluster")])
        .await;
    let version = format!("{group}/v1beta1");
    let constraint = |name| json!({"apiVersion": version, "kind": "K8sRequiredLabels", "metadata": {"name": name}});
    apply(&cluster, &[constraint("owner")]).await;
    let constraints = format!("/apis/{version}/k8srequiredlabels");
    create_awkward(&cluster.client(), &constraints, constraint("awkward")).await;
    becomes(Ok(0), async || blocked(&second, "gatekeeper", "K8sRequiredLabels/awkward").await)
        .await;
    becomes(Ok(0), async || blocked(&second, "gatekeeper", OWNER).await).await;

    // Its `managedFields` cannot be decoded, and it counts like any other.
    let awkward = event("awkward", "WarningAdmission", "admission", "team-a", 100);
    create_awkward(&cluster.client(), "/api/v1/namespaces/default/events", awkward).await;
    let events = [
        event("a", "FailedAdmission", "admission", "team-a", 3),
        event("b", "FailedAdmission", "admission", "team-b", 1),
        event("c", "WarningAdmission", "admission", "team-a", 2),
        event("d", "DryrunViolation", "admission", "team-a", 5),
        event("e", "DryrunViolation", "audit", "team-a", 100),
        event("f", "Unrelated", "admission", "team-a", 100),
    ];
    apply(&cluster, &events).await;
    let counts = async |replica: &Running| {
        total(replica, "gatekeeper", OWNER)
            .await
            .map(|it| [it.blocked(), it.warned(), it.audited()])
    };
    becomes(Ok([4, 102, 5]), async || counts(&second).await).await;
    becomes(true, async || rounds(&second, SOURCE, "standby").await > 1.0).await;
    assert_eq!(rounds(&second, SOURCE, "success").await, 0.0, "only one replica reads");
    let precision = total(&second, "gatekeeper", OWNER).await.unwrap().precisions();
    assert_eq!(
        [precision.blocked(), precision.time()],
        [Precision::AtLeast, Precision::Unavailable]
    );

    first.process.kill();
    delete(&cluster, "event/b").await;
    apply(&cluster, &[event("a", "FailedAdmission", "admission", "team-a", 9)]).await;
    becomes(Ok([10, 102, 5]), async || counts(&second).await).await;

    first.restart().await;
    assert!(second.terminate().await.success());
    more_rounds(&first, SOURCE, 1).await;
    assert_eq!(counts(&first).await, Ok([10, 102, 5]));
    let shown = purser_stats(&first, &["get", OWNER]).await.success();
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    for part in ["Evaluations: n/a", "Blocked: ≥10", "team-a ≥9 team-b ≥1"] {
        assert!(shown.contains(part), "{shown}");
    }

    delete(&cluster, "k8srequiredlabels/owner").await;
    becomes(Err(Code::NotFound), async || counts(&first).await).await;
}

#[tokio::test]
async fn a_real_gatekeepers_events_count_once_though_one_expires_and_is_made_again() {
    let cluster = control_plane().await;
    let namespace = "/api/v1/namespaces/gatekeeper-system";
    let call = async |method, path: String, body| {
        send(&cluster.client(), method, &path, &body).await.unwrap()
    };
    call("POST", "/api/v1/namespaces".into(), json!({"metadata": {"name": "gatekeeper-system"}}))
        .await;
    let lines =
        std::fs::read_to_string(checkout("tests/cases/stats/gatekeeper-events.jsonl")).unwrap();
    let mut event = Value::Null;
    for line in lines.lines() {
        event = line.parse().unwrap();
        event["metadata"]["resourceVersion"].take();
        call("POST", format!("{namespace}/events"), event.clone()).await;
    }
    let kubeconfig = with_documented_rights(&cluster, "--watch-gatekeeper").await;
    let aggregator =
        Running::start(AGGREGATOR, &[&kubeconfig, "--watch-gatekeeper", QUICKLY]).await;
    for (constraint, expected) in
        [("owner", [1, 0, 0]), ("tier", [26, 0, 0]), ("docs", [0, 2, 0]), ("cost", [0, 0, 2])]
    {
        let figures =
            async || total(&aggregator, "gatekeeper", &format!("NeedLabel/{constraint}")).await;
        becomes(Ok(expected), async || {
            figures().await.map(|it| [it.blocked(), it.warned(), it.audited()])
        })
        .await;
    }

    call(
        "DELETE",
        format!("{namespace}/events/{}", event["metadata"]["name"].as_str().unwrap()),
        Value::Null,
    )
    .await;
    more_rounds(&aggregator, SOURCE, 2).await;
    event["count"] = json!(26);
    call("POST", format!("{namespace}/events"), event).await;
    becomes(Ok(27), async || blocked(&aggregator, "gatekeeper", "NeedLabel/tier").await).await;
}
