//! Sharing `status.used` with admission.

use std::time::{Duration, Instant};

use futures::future::join_all;
use purser_tests::{ControlPlane, control_plane, controller_manager};
use serde_json::json;

use crate::load::{admits, churn, limited};
use crate::support::{manager, pod, quota_sync};

async fn bursts_stop_at_the_limit(cluster: &ControlPlane, mode: &str) {
    for round in 0..3 {
        let namespace = limited(cluster, &format!("{mode}-{round}"), 10).await;
        let create = async |number| admits(&namespace, &format!("p{number}")).await;
        let admitted = join_all((0..40).map(create)).await.into_iter().filter(|it| *it).count();
        assert_eq!(admitted, 10, "in {}", namespace.name);
        namespace.expect_used("q", json!({"pods": "10", "cpu": "1"})).await;
    }
}

#[tokio::test]
async fn a_burst_of_creates_stops_exactly_at_the_limit_in_every_mode() {
    let cluster = control_plane().await;
    for (mode, args) in [("default", &[][..]), ("strict", &["--strict-quotas"])] {
        let _service = manager(&cluster, args).await;
        bursts_stop_at_the_limit(&cluster, mode).await;
    }
    let _stock = controller_manager(&cluster, "resourcequota", &[]);
    // It queues a quota from before its start twice, and the second run would erase charges.
    limited(&cluster, "warm-up", 1).await;
    let _service = quota_sync(cluster.kubeconfig(), &[]).await;
    bursts_stop_at_the_limit(&cluster, "observe").await;
}

/// In place of 40 s, for which the ClusterQuota suite waits.
const SHORT_LIFETIME: &str = "--test-charge-lifetime=12s";

#[tokio::test]
async fn a_leak_heals_but_not_while_it_could_be_a_create() {
    let cluster = control_plane().await;
    let _service = manager(&cluster, &[SHORT_LIFETIME]).await;
    let namespace = limited(&cluster, "leaky", 5).await;
    namespace.create(&pod("a", "100m")).await;
    let began = Instant::now();
    for _ in 0..3 {
        let error = namespace.try_create(&pod("a", "100m")).await.unwrap_err();
        assert!(error.to_string().contains("already exists"), "{error}");
    }
    assert!(admits(&namespace, "b").await);
    assert!(!admits(&namespace, "locked-out").await);

    namespace.expect_used("q", json!({"pods": "2", "cpu": "200m"})).await;
    println!("the leak healed after {:?}", began.elapsed());
    assert!(began.elapsed() > Duration::from_secs(10), "a create can still be in flight");
}

#[tokio::test]
async fn a_strict_limit_holds_through_churn_and_a_crash() {
    let cluster = control_plane().await;
    let mut service = manager(&cluster, &["--strict-quotas", SHORT_LIFETIME]).await;
    let namespace = limited(&cluster, "busy", 5).await;
    let crash = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        service.restart().await;
    };
    let (churn, ()) = tokio::join!(churn(&namespace, Duration::from_secs(8)), crash);
    println!("{} pods were admitted, at most {} at once", churn.admitted, churn.peak);
    assert!(churn.peak <= 5 && churn.admitted > 5);
    namespace.expect_used("q", json!({"pods": "0", "cpu": "0"})).await;
}
