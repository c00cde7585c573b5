use std::cell::Cell;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use purser_service::Shutdown;
use purser_tests::{Running, Signal, control_plane, eventually};

use crate::controller;

const QUICK: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=200ms",
];

/// Counts the terms that are at work, and fails if there are ever two.
#[derive(Default)]
struct Terms {
    working: Cell<bool>,
    begun: Cell<u32>,
}

struct Working<'a>(&'a Terms);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.working.set(false);
    }
}

impl Terms {
    async fn work(&self, shutdown: &Shutdown) {
        assert!(!self.working.replace(true), "two leaders at once");
        let _working = Working(self);
        self.begun.set(self.begun.get() + 1);
        shutdown.cancelled().await;
    }

    async fn reach(&self, working: bool) {
        eventually("work to start or stop", async || {
            (self.working.get() == working).then_some(()).ok_or(self.begun.get())
        })
        .await;
    }
}

#[tokio::test]
async fn work_stops_when_the_lease_cannot_be_renewed_or_is_deleted_and_never_overlaps() {
    let mut cluster = control_plane().await;
    let leases = Api::<Lease>::default_namespaced(cluster.client());
    let (terms, shutdown) = (Terms::default(), Shutdown::new());
    let (first, second) = (
        controller(&cluster, &QUICK, &shutdown).await,
        controller(&cluster, &QUICK, &shutdown).await,
    );
    let script = async {
        terms.reach(true).await;
        cluster.apiserver().signal(Signal::STOP);
        terms.reach(false).await;
        cluster.apiserver().signal(Signal::CONT);
        terms.reach(true).await;

        leases.delete("purser-test", &Default::default()).await.unwrap();
        eventually("a new Lease", async || leases.get("purser-test").await).await;
        terms.reach(true).await;
        shutdown.cancel();
    };
    tokio::join!(
        first.elector.lead(|| terms.work(&shutdown)),
        second.elector.lead(|| terms.work(&shutdown)),
        script
    );
    assert!(terms.begun.get() >= 2);
}

async fn leads(service: &Running, expected: bool) {
    eventually("the role", async || {
        let role = service.metric("purser_leader").await;
        (role == Some(f64::from(expected))).then_some(()).ok_or(role)
    })
    .await;
}

#[tokio::test]
async fn the_lease_passes_on_after_a_pause_and_at_once_after_sigterm() {
    let cluster = control_plane().await;
    let start = async |timing: &[&str]| {
        let common =
            ["--kubeconfig", cluster.kubeconfig().to_str().unwrap(), "--resource-quotas=manage"];
        Running::start("quota-sync", &[&common, timing].concat()).await
    };
    let mut paused = start(&QUICK).await;
    leads(&paused, true).await;
    // Its lease would outlast the test, so only a release can pass it on.
    let mut patient =
        start(&["--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m"]).await;

    paused.process.signal(Signal::STOP);
    leads(&patient, true).await;
    paused.process.signal(Signal::CONT);
    leads(&paused, false).await;

    assert!(patient.terminate().await.success());
    leads(&paused, true).await;
}
