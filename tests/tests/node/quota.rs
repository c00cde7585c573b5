//! quota-sync in place of the stock controller, under real workloads.

use purser_tests::eventually;
use serde_json::json;

use crate::harness::images::TOOLBOX;
use crate::harness::on_a_node;

#[test]
#[ignore = "needs root: run tests/node"]
fn a_deployment_stops_at_its_quota_and_goes_on_when_pods_are_freed() {
    on_a_node(async |node| {
        let values = json!({"quotaSync": {"resourceQuotas": "manage", "replicas": 2}});
        let purser = node.install(values).await;
        node.kubectl("create quota team --hard=pods=3,count/deployments.apps=5").await.success();
        node.await_field("quota team", "/status/used/pods", "0").await;
        let create = async |name: &str, replicas: u8| {
            let command =
                format!("create deployment {name} --image={TOOLBOX} --replicas={replicas}");
            node.kubectl(&command).await.success();
        };

        create("old", 2).await;
        node.await_field("deployment old", "/status/readyReplicas", 2).await;
        create("new", 3).await;
        node.await_field("deployment new", "/status/readyReplicas", 1).await;
        eventually("the refusal", async || {
            let events = node.kubectl("get events --field-selector=reason=FailedCreate").await;
            if events.stdout.contains("exceeded quota: team") { Ok(()) } else { Err(events) }
        })
        .await;
        assert_eq!(node.list("pods").await.len(), 3);

        // Admission only ever raises usage, so only quota-sync can make room.
        node.kubectl("delete deployment old").await.success();
        node.await_field("quota team", "/status/used/count~1deployments.apps", "1").await;
        // A ReplicaSet that was refused backs off for minutes, unless it changes.
        let mut changes = 0..;
        eventually("the other two pods", async || {
            let change = changes.next().unwrap();
            node.kubectl(&format!("annotate replicaset -l app=new --overwrite change={change}"))
                .await;
            let pods = node.list("pods -l app=new").await.len();
            if pods == 3 { Ok(()) } else { Err(pods) }
        })
        .await;
        node.await_field("deployment new", "/status/readyReplicas", 3).await;
        let used = json!({"pods": "3", "count/deployments.apps": "1"});
        node.await_field("quota team", "/status/used", used).await;
        purser.assert_nothing_was_forbidden();
    });
}
