//! From the first release and back, under load, with that release's own binaries.

use std::cell::Cell;
use std::process::Command;
use std::time::Duration;

use futures::future::join_all;
use kube::Api;
use purser_tests::quota_cluster::{
    Alternator, QUOTAS, QuotaCluster, Replica, WEBHOOK_CONFIG, assert_refused, path,
};
use purser_tests::{Options, Signal, binary, eventually, first_release, run};
use serde_json::{Value, json};

use crate::faults::QUICK_ELECTION;

/// Enough to need a member list.
const NAMESPACES: usize = 60;
const LAYOUT: &str = "/metadata/annotations/purser.dev~1layout";

/// Replicas behind one address, as in a Deployment.
struct Fleet<'a> {
    cluster: &'a QuotaCluster,
    service: Alternator,
    creates: &'a Cell<usize>,
}

impl Fleet<'_> {
    async fn start(&self, program: Command) -> Replica {
        let url = format!("https://{}", self.service.address);
        self.cluster.replica_with(program, Some(&url), &QUICK_ELECTION).await
    }

    /// Sends the calls to these replicas, and lets the load run against them.
    async fn serve(&self, replicas: &[&Replica]) {
        *self.service.backends.lock().unwrap() =
            replicas.iter().map(|it| it.webhook.address()).collect();
        let goal = self.creates.get() + 60;
        eventually("more creates", async || {
            (self.creates.get() >= goal).then_some(()).ok_or("too few")
        })
        .await;
    }

    /// Outside a pod, a replica that stops cleanly removes the webhook, so it is killed and its health
    /// Lease deleted as the garbage collector would.
    async fn remove(&self, mut replica: Replica) {
        replica.service.process.kill();
        let (leases, port) = (
            "/apis/coordination.k8s.io/v1/namespaces/purser/leases",
            replica.service.grpc.address().port(),
        );
        for lease in self.cluster.items(leases).await {
            let name = lease["metadata"]["name"].as_str().unwrap();
            if name.ends_with(&format!("-{port}")) {
                self.cluster.delete(&format!("{leases}/{name}")).await;
            }
        }
    }

    async fn assert_layout(&self, is_per_quota: bool) {
        let config = self.cluster.get(WEBHOOK_CONFIG).await.unwrap().to_string();
        assert_eq!(config.contains("/quotas/roomy"), is_per_quota, "{config}");
        let members = json!(if is_per_quota { NAMESPACES } else { 0 });
        eventually("the members to be where the layout has them", async || {
            let ledger = self.cluster.ledger("roomy").await;
            if ledger["members"].as_array().unwrap().len() == members {
                Ok(())
            } else {
                Err(ledger)
            }
        })
        .await;
    }

    /// A burst fills a quota exactly.
    async fn assert_exact(&self) {
        let namespaces = ["tight-0", "tight-1"].map(String::from);
        self.cluster.expect_settled("tight", json!({"pods": "0"})).await;
        assert_eq!(self.cluster.burst(&namespaces, 30).await.len(), 20);
        self.cluster.expect_settled("tight", json!({"pods": "10"})).await;
        self.cluster.delete_pods(&namespaces).await;
    }
}

/// Every honest create must succeed, and every one beyond a limit must be refused.
async fn load(cluster: &QuotaCluster, creates: &Cell<usize>) {
    let client = async |first: usize| {
        for number in (first..100_000).step_by(3) {
            let namespace = format!("roomy-{}", number % NAMESPACES);
            let pod = cluster.create_pod(&namespace, "").await.unwrap();
            assert_refused(cluster.create_pod("full-0", "").await, 403, "exceeded quota: full");
            cluster
                .delete(&path(
                    &namespace,
                    &format!("pods/{}", pod["metadata"]["name"].as_str().unwrap()),
                ))
                .await;
            creates.set(creates.get() + 1);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    join_all((0..3).map(client)).await;
}

async fn apply_crds(cluster: &QuotaCluster, purser: Command) {
    let crds = run(purser, &["crds"], "").await.success();
    cluster.kubectl(&["apply", "--server-side", "--force-conflicts", "-f-"], &crds).await.success();
}

#[tokio::test]
#[ignore = "needs the first release's binaries: run .ci/full upgrade"]
async fn the_limits_hold_and_no_honest_create_fails_going_up_and_back() {
    let (cluster, creates) = (
        QuotaCluster::start_with(&Options::default(), first_release("purser")).await,
        Cell::new(0),
    );
    let service = Alternator::start(Api::namespaced(cluster.client.clone(), "purser")).await;
    let fleet = Fleet { cluster: &cluster, service, creates: &creates };
    let old = fleet.start(first_release("quota-sync")).await;
    *fleet.service.backends.lock().unwrap() = vec![old.webhook.address()];
    cluster.team("roomy", NAMESPACES, json!({"hard": {"pods": 100_000}})).await;
    cluster.team("tight", 2, json!({"hard": {"pods": 10}})).await;
    cluster.team("full", 1, json!({"hard": {"pods": 1}})).await;
    cluster.create_pod("full-0", "").await.unwrap();
    tokio::select! {
        () = load(&cluster, &creates) => panic!("the load has run out"),
        () = go_up_and_back(&fleet, old) => {}
    }
}

async fn go_up_and_back(fleet: &Fleet<'_>, mut old: Replica) {
    let cluster = fleet.cluster;
    apply_crds(cluster, binary("purser")).await;
    let new = fleet.start(binary("quota-sync")).await;
    fleet.serve(&[&old, &new]).await;
    fleet.assert_exact().await;

    // The new release leads beside the old one, for longer than it waits after the last has gone.
    fleet.serve(&[&new]).await;
    old.service.process.signal(Signal::STOP);
    new.leads().await;
    old.service.process.signal(Signal::CONT);
    fleet.serve(&[&old, &new]).await;
    cluster.team("added", 1, json!({"hard": {"pods": 0}})).await;
    assert_eq!(cluster.burst(&["added-0".into()], 4).await.len(), 4);
    tokio::join!(fleet.assert_exact(), tokio::time::sleep(Duration::from_secs(20)));
    fleet.assert_layout(true).await;

    fleet.serve(&[&new]).await;
    fleet.remove(old).await;
    cluster.expect_value(WEBHOOK_CONFIG, LAYOUT, json!("shared")).await;
    fleet.assert_layout(false).await;
    fleet.assert_exact().await;

    // Going back, with the manual's commands.
    let manual = include_str!("../../../docs/cluster-quota-operations.md")
        .split("## Going back")
        .nth(1)
        .unwrap();
    let commands = Vec::from_iter(manual.lines().filter_map(|line| line.strip_prefix("kubectl ")));
    let follow = async |command: &str| {
        let words = Vec::from_iter(command.split(' ').map(|word| word.replace('\'', "")));
        cluster.kubectl(&Vec::from_iter(words.iter().map(String::as_str)), "").await.success()
    };
    follow(commands[0]).await;
    follow(commands[1]).await;
    fleet.assert_layout(true).await;
    apply_crds(cluster, first_release("purser")).await;
    let old = fleet.start(first_release("quota-sync")).await;
    fleet.serve(&[&old, &new]).await;
    fleet.serve(&[&old]).await;
    fleet.remove(new).await;
    old.leads().await;
    follow(commands[2]).await;
    fleet.assert_exact().await;
    cluster
        .patch(&format!("{QUOTAS}/added"), json!({"spec": {"hard": {"pods": 1}}}))
        .await
        .unwrap();
    cluster.expect_reason("added", "Enforcing").await;
    assert_eq!(cluster.burst(&["added-0".into()], 4).await.len(), 3);
    cluster
        .expect_value(WEBHOOK_CONFIG, "/metadata/annotations/purser.dev~1downgrade", Value::Null)
        .await;
}
