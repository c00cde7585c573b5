//! Odd objects, floods, throttling and a killed leader.

use std::collections::BTreeSet;
use std::time::Instant;

use futures::StreamExt;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use purser_tests::certs::requests::{CLIENT, Draft, certificate, condition, is_settled};
use purser_tests::{Running, Signal, create_awkward, eventually, peak_memory_mib, scenarios};

use crate::cluster::{Cluster, audit};
use crate::node_clients::ROLE;

async fn audited(signer: &Running, decision: &str, name: &str) {
    eventually(&format!("{name:?} to be {decision}"), async || {
        let lines = audit(signer, decision);
        lines.iter().any(|line| line["request"] == name).then_some(()).ok_or(lines.len())
    })
    .await;
}

scenarios! {
    InTurn on Cluster:
    a_flood_waits_behind_good_requests,
    odd_requests_stop_nothing,
    the_standby_finishes_what_the_leader_began,
    a_429_is_waited_out,
    large_requests_of_another_signer_are_not_kept,
}

/// Shown by the order of writes, and not by a clock. The flood comes first in the queue.
async fn a_flood_waits_behind_good_requests(cluster: &Cluster) {
    const FLOOD: usize = 300;
    cluster.clear().await;
    cluster.bind("bootstrap", &format!("{ROLE}:nodeclient"), "joining").await;
    cluster.backlog("a-invalid", FLOOD, &Draft::invalid()).await;
    let (stranger, draft) =
        (Api::all(cluster.client_as("stranger", &[]).await), Draft::kubelet("x", &[]));
    let ask = async |number| {
        stranger
            .create(&PostParams::default(), &draft.object(&format!("b-unauthorized-{number}")))
            .await
            .unwrap();
    };
    futures::stream::iter(0..FLOOD).for_each_concurrent(8, ask).await;
    cluster.ask_as("system:bootstrap:x", &["joining"], "z-good", &draft).await;

    let signer = cluster.signer(Some(&cluster.ca()), &["--approve-node-clients"]).await;
    audited(&signer, "issued", "z-good").await;
    let metrics = cluster.kubectl(&["get", "--raw=/metrics"], "").await;
    let reviews = (metrics.lines())
        .filter(|line| {
            line.starts_with("apiserver_request_total") && line.contains("\"subjectaccessreviews\"")
        })
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap());
    let reviews: usize = reviews.sum();
    assert!((1..FLOOD / 2).contains(&reviews), "{reviews} reviews");

    let version = |csr: &_| ResourceExt::resource_version(csr).unwrap().parse::<u64>().unwrap();
    let all = eventually("the flood to fail", async || {
        let all = cluster.list().await;
        let failed = all.values().filter(|csr| condition(csr, "Failed").is_some()).count();
        if failed == FLOOD { Ok(all) } else { Err(failed) }
    })
    .await;
    let earlier = all
        .values()
        .filter(|csr| is_settled(csr) && version(*csr) < version(&all["z-good"]))
        .count();
    assert!(earlier < FLOOD * 2 / 3, "{earlier} of the flood went first");
}

async fn odd_requests_stop_nothing(cluster: &Cluster) {
    cluster.clear().await;
    // The API server admits the second block, and a lax reader would sign the first.
    let unseen = Draft::named(CLIENT, "mallory", Some("system:masters"), &[]).pem;
    cluster
        .approved("two-blocks", &Draft::new(CLIENT, format!("x{unseen}{}", Draft::client().pem)))
        .await;
    cluster.ask("far-future", &Draft::client()).await;
    cluster.decide("far-future", "Approved", Some("9999-12-31T23:59:59Z")).await;
    let odd_name = "odd name?#é\n\u{1b}[31m";
    cluster.create_all(&serde_json::to_string(&Draft::client().object(odd_name)).unwrap()).await;
    cluster.kubectl(&["certificate", "approve", odd_name], "").await;
    let awkward = serde_json::to_value(Draft::client().object("awkward")).unwrap();
    create_awkward(&cluster.plane.client(), cluster.requests.resource_url(), awkward).await;

    let signer = cluster.signer(Some(&cluster.ca()), &["--clean-requests"]).await;
    cluster.kubectl(&["certificate", "approve", "awkward"], "").await;
    audited(&signer, "issued", "awkward").await;
    cluster.kubectl(&["delete", "csr", "awkward"], "").await;
    let endless = "x".repeat(70_000);
    cluster.create_all(&serde_json::to_string(&Draft::client().object(&endless)).unwrap()).await;
    cluster.kubectl(&["certificate", "approve", &endless], "").await;
    audited(&signer, "stalled", &endless).await;
    cluster.kubectl(&["delete", "csr", &endless, "--wait=false"], "").await;
    cluster.issue(&Draft::client()).await;
    audited(&signer, "issued", "far-future").await;
    audited(&signer, "issued", odd_name).await;
    let failed = cluster.settled("two-blocks").await;
    assert_eq!(certificate(&failed), None);
    cluster.event("two-blocks", "SignerValidationFailure", "not at the start of a line").await;
}

async fn the_standby_finishes_what_the_leader_began(cluster: &Cluster) {
    const BACKLOG: usize = 400;
    cluster.clear().await;
    let election = [
        "--leader-elect-lease-duration=5s",
        "--leader-elect-renew-deadline=4s",
        "--leader-elect-retry-period=500ms",
    ];
    cluster.backlog("backlog", BACKLOG, &Draft::client()).await;
    let ca = cluster.ca();
    let mut leader = cluster.replica(Some(&ca), &[&election[..], &["--workers=1"]].concat()).await;
    audited(&leader, "issued", "backlog-0000").await;
    // Frozen, so that the backlog is still there once the standby is up.
    leader.process.signal(Signal::STOP);
    let mut standby = cluster.replica(Some(&ca), &election).await;
    leader.process.kill();
    // Past its renew deadline, so that it gives up the writes in flight.
    eventually("the standby to sign", async || audit(&standby, "issued").pop().ok_or("none")).await;
    standby.process.signal(Signal::STOP);
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    standby.process.signal(Signal::CONT);

    let all = cluster.all_settled().await;
    assert_eq!(all.values().filter_map(certificate).count(), BACKLOG);
    standby.terminate().await;
    let signed =
        |replica| audit(replica, "issued").iter().map(|line| line["request"].to_string()).collect();
    let (first, second): (BTreeSet<_>, BTreeSet<_>) = (signed(&leader), signed(&standby));
    assert!(!second.is_empty() && first.is_disjoint(&second));
    // The one write in flight at the kill may have arrived unlogged.
    let unconfirmed = audit(&standby, "unconfirmed").len();
    assert!(first.len() + second.len() + unconfirmed >= BACKLOG - 1);
}

/// Leaves csr-signer's updates about three seats, and refuses what does not fit.
const THROTTLE: &str = "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: narrow}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: narrow}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: narrow}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: purser, name: csr-signer}}]
      resourceRules: [{verbs: [update], apiGroups: ['*'], resources: ['*'], clusterScope: true}]
";

async fn a_429_is_waited_out(cluster: &Cluster) {
    const WORKERS: f64 = 16.0;
    cluster.clear().await;
    cluster.create_all(THROTTLE).await;
    cluster
        .kubectl(
            &["wait", "flowschema/narrow", "--for=condition=Dangling=False", "--timeout=90s"],
            "",
        )
        .await;
    cluster.backlog("throttled", 200, &Draft::client()).await;
    let began = Instant::now();
    let signer = cluster.signer(Some(&cluster.ca()), &[&format!("--workers={WORKERS}")]).await;
    assert!(cluster.all_settled().await.values().all(|csr| certificate(csr).is_some()));

    let throttled = signer.metric("purser_csr_signer_throttled_total").await.unwrap();
    let at_most = WORKERS * (began.elapsed().as_secs_f64() + 1.0);
    assert!(
        (1.0..=at_most).contains(&throttled),
        "{throttled} were throttled; each should wait a second"
    );
    cluster.kubectl(&["delete", "flowschema/narrow"], "").await;
}

async fn large_requests_of_another_signer_are_not_kept(cluster: &Cluster) {
    cluster.clear().await;
    let padded =
        |signer| Draft::new(signer, format!("{}\n{}", "x".repeat(1 << 20), Draft::client().pem));
    let foreign = padded("elsewhere.example/x");
    for number in 0..200 {
        cluster.ask(&format!("large-{number}"), &foreign).await;
    }
    let signer = cluster.signer(Some(&cluster.ca()), &[]).await;
    // One of our own is too large to cache as well, and is read again when it is signed.
    cluster.issue(&padded(CLIENT)).await;
    let peak = peak_memory_mib(signer.process.id());
    assert!(peak < 100.0, "{peak} MiB");
    cluster.clear().await;
}
