//! Each check names a fault that is planted in the real system, behind the record's back.

use std::net::TcpListener;
use std::time::Duration;

use futures::future::join_all;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, RemovePolicyStatsRequest, ReportRequest};
use purser_tests::quota_cluster::{GATE, QUOTAS, WEBHOOK_CONFIG, path, pod};
use purser_tests::{Signal, eventually};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::checks::{Check, Checker};
use crate::fleet::{Fleet, Release, caller};
use crate::load::pods::{LIMIT, TEAM};
use crate::load::{Load, queue, rotation, stats, tenants};
use crate::{TIMEOUT, until};

struct Bed {
    fleet: Fleet,
    load: Load,
    checker: Checker,
    /// Most cannot be undone, so they add up.
    planted: Vec<Check>,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_check_catches_a_fault_of_its_kind() {
    let mut random = StdRng::seed_from_u64(1);
    let fleet = Fleet::start("planted", Release::Present, &[], &mut random).await;
    let (load, checker) = (Load::prepare(&fleet).await, Checker::start(&fleet.replicas));
    load.await_queue(&fleet.cluster).await;
    let flows = async {
        until("a certificate of the managed CA", async || load.rotation.counts().0 > 0).await;
        tokio::join!(load.flows_through_the_cluster(), load.flows_through_the_stores());
    };
    load.during(Release::Present, &mut random, flows).await;
    (0..8).for_each(|_| checker.levels.sample());
    assert_eq!(checker.findings(&fleet.cluster, &load, TIMEOUT).await, []);

    let mut bed = Bed { fleet, load, checker, planted: Vec::new() };
    bed.leak_memory_and_descriptors().await;
    bed.double_and_lose_stats().await;
    bed.hold_the_bystanders_creates().await;
    bed.take_the_bystanders_quota().await;
    bed.pass_the_limit_for_a_moment().await;
    bed.write_wrong_statuses().await;
    bed.lose_hours_and_strand_a_pod().await;
    bed.approve_with_no_signer().await;
    bed.empty_the_trust_bundle().await;
    bed.kill_one_process_and_hang_another().await;
}

impl Bed {
    /// The check must say all of `words`, and no check may fail whose fault is yet to be planted.
    async fn expect(&mut self, check: Check, words: &[&str]) {
        self.planted.push(check);
        let time_limit = match check {
            Check::UsageLevel
            | Check::BystanderUnharmed
            | Check::StatsCountedOnce
            | Check::ClusterQuotaNeverPassed => TIMEOUT,
            // The controllers are paused, so there is nothing to wait for.
            Check::QuotasEqualRecount
            | Check::HoursCountedOnce
            | Check::NoPodStranded
            | Check::CertificatesTrusted
            | Check::RequestsIssued
            | Check::NoRestart => Duration::ZERO,
        };
        let findings = self.checker.findings(&self.fleet.cluster, &self.load, time_limit).await;
        for words in words {
            let is_named = findings.iter().any(|(by, text)| *by == check && text.contains(words));
            assert!(is_named, "{check:?} does not say {words:?}: {findings:#?}");
        }
        assert!(findings.iter().all(|(by, _)| self.planted.contains(by)), "{findings:#?}");
    }

    async fn leak_memory_and_descriptors(&mut self) {
        let Fleet { replicas, pki, .. } = &self.fleet;
        let reporter = caller(pki, "report");
        let mut client = StatsServiceClient::new(replicas.on_sqlite.channel(&reporter));
        for batch in 0..3 {
            let stat =
                |index| PolicyStat { policy: format!("{batch}{index:0500}"), ..Default::default() };
            let stats = (0..3000).map(stat).collect();
            client.report(ReportRequest { stats, ..Default::default() }).await.unwrap();
        }
        let mut held = Vec::new();
        for _ in 0..60 {
            let mut health = HealthClient::new(replicas.gateways[0].channel(&reporter));
            health.check(HealthCheckRequest::default()).await.unwrap();
            held.push(health);
        }
        (0..4).for_each(|_| self.checker.levels.sample());
        let words = ["MiB of stats-aggregator-sqlite", "descriptors of metrics-gateway-0"];
        self.expect(Check::UsageLevel, &words).await;
    }

    async fn double_and_lose_stats(&mut self) {
        let Fleet { replicas, pki, .. } = &self.fleet;
        let again = ReportRequest { sender: "another".into(), ..stats::batch(0, 1) };
        let reporter = replicas.aggregators[0].channel(&caller(pki, "report"));
        StatsServiceClient::new(reporter).report(again).await.unwrap();
        let removal = RemovePolicyStatsRequest { policy: stats::policy(0), ..Default::default() };
        let remover = replicas.on_sqlite.channel(&caller(pki, "remove"));
        StatsServiceClient::new(remover).remove_policy_stats(removal).await.unwrap();
        let words =
            ["policy-0 on stats-aggregator-1 has Total", "stats-aggregator-sqlite has nothing"];
        self.expect(Check::StatsCountedOnce, &words).await;
    }

    /// Adds a webhook that never answers, and fails open.
    async fn hold_the_bystanders_creates(&mut self) {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
        let webhook = json!({
            "name": "silent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenants::BYSTANDER}},
            "rules": [rule], "failurePolicy": "Ignore", "timeoutSeconds": tenants::HELD_CALL.as_secs(),
        });
        let configs = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        let config = json!({"metadata": {"name": "silent"}, "webhooks": [webhook]});
        self.fleet.cluster.send("POST", configs, config).await.unwrap();
        let tenants = &self.load.tenants;
        until("slow creates", async || {
            tenants.seconds.lock().clear();
            join_all((0..tenants::ENOUGH_CREATES).map(|_| tenants.create_and_delete())).await;
            !tenants.harm().is_empty()
        })
        .await;
        self.expect(Check::BystanderUnharmed, &["of the bystander's creates took"]).await;
        self.load.tenants.seconds.lock().clear();
    }

    async fn take_the_bystanders_quota(&mut self) {
        let none = json!({"spec": {"hard": {"requests.cpu": 0}}});
        self.fleet.cluster.patch(&format!("{QUOTAS}/{}", tenants::TEAM), none).await.unwrap();
        until("a refusal", async || {
            self.load.tenants.create_and_delete().await;
            !self.load.tenants.harm().is_empty()
        })
        .await;
        self.expect(Check::BystanderUnharmed, &["the bystander was refused"]).await;
    }

    async fn empty_the_trust_bundle(&mut self) {
        let emptied = json!({"data": {rotation::FILE: null}});
        self.fleet.cluster.patch(&path(rotation::NAME, rotation::BUNDLE), emptied).await.unwrap();
        self.expect(Check::CertificatesTrusted, &["no longer trusted"]).await;
    }

    /// The pods are gone again by the time of the check.
    async fn pass_the_limit_for_a_moment(&mut self) {
        let (cluster, namespaces) = (&self.fleet.cluster, &self.load.pods.namespaces);
        let off =
            json!({"metadata": {"annotations": {"purser.dev/disabled": "true"}}, "webhooks": []});
        cluster.patch(WEBHOOK_CONFIG, off).await.unwrap();
        cluster.delete_pods(namespaces).await;
        for _ in 0..=LIMIT {
            eventually("a pod", async || cluster.create_pod(&namespaces[0], "").await).await;
        }
        cluster.delete_pods(namespaces).await;
        let words = format!("{} pods existed at once", LIMIT + 1);
        self.expect(Check::ClusterQuotaNeverPassed, &[&words]).await;
    }

    async fn write_wrong_statuses(&mut self) {
        let Fleet { replicas, cluster, .. } = &self.fleet;
        replicas.quota_syncs.iter().for_each(|replica| replica.hit(Signal::STOP));
        let own = path(&self.load.pods.namespaces[1], "resourcequotas/own/status");
        cluster.patch(&own, json!({"status": {"used": {"requests.cpu": "1m"}}})).await.unwrap();
        let shared = format!("{QUOTAS}/{TEAM}/status");
        cluster.patch(&shared, json!({"status": {"used": {"pods": "1"}}})).await.unwrap();
        let words = ["the ResourceQuota of team-1 says", "the ClusterQuota says"];
        self.expect(Check::QuotasEqualRecount, &words).await;
    }

    async fn lose_hours_and_strand_a_pod(&mut self) {
        let lost = json!({"status": {"budget": {"spent": {"requests.cpu": 0.5}}}});
        self.fleet.cluster.patch(&format!("{QUOTAS}/{}/status", queue::TEAM), lost).await.unwrap();
        self.expect(Check::HoursCountedOnce, &["one pod has spent"]).await;

        let (cluster, mut gated) = (&self.fleet.cluster, pod("stranded", "1m"));
        cluster.delete_pods(&[queue::NAMESPACE.into()]).await;
        gated["spec"]["schedulingGates"] = json!([{"name": GATE}]);
        cluster.create(queue::NAMESPACE, "pods", gated).await.unwrap();
        self.expect(Check::NoPodStranded, &["stranded"]).await;
    }

    async fn approve_with_no_signer(&mut self) {
        self.fleet.replicas.signers.iter().for_each(|replica| replica.hit(Signal::STOP));
        let name = self.load.certificates.ask(false).await;
        self.expect(Check::RequestsIssued, &[&format!("{name} has no good certificate")]).await;
    }

    async fn kill_one_process_and_hang_another(&mut self) {
        let [hung, killed] = &self.fleet.replicas.gateways;
        hung.running.lock().process.signal(Signal::STOP);
        killed.running.lock().process.kill();
        let words = ["metrics-gateway-0 failed /livez", "metrics-gateway-1 exited by itself"];
        self.expect(Check::NoRestart, &words).await;
    }
}
