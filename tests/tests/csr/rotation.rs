//! CAs that are replaced, on a cluster with no ClusterTrustBundles, by a leader that is killed in each phase.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use purser_tests::certs::ca::Ca;
use purser_tests::certs::pods::{ca_secret, pod_signer};
use purser_tests::{Running, eventually, sample, scenarios};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::cluster::Cluster;
use crate::signers::{for_requests, is_trusted, request};

const STORE: &str = "/api/v1/namespaces/purser/secrets/purser-signer-cas";

struct Rotating {
    cluster: Cluster,
    signer: Mutex<Running>,
}

scenarios!(SideBySide on Rotating:
    a_rotation_on_command_keeps_every_certificate_trusted_through_crashes,
    an_old_ca_is_rotated_and_dropped_with_nobody_watching,
    a_ca_that_is_swapped_by_hand_gets_the_same_overlap,
    a_namespace_that_refuses_the_bundle_holds_up_the_switch_and_is_named,
    a_compromised_ca_is_dropped_at_once,
    a_damaged_entry_stops_only_its_signer_and_is_kept,
);

impl Rotating {
    async fn start() -> Self {
        let cluster = Cluster::start().await;
        cluster.install_crds().await;
        assert_eq!(cluster.read(STORE).await, Value::Null);
        let signer = cluster.signer(None, &["--signer-domains=example.com"]).await.into();
        let rotating = Self { cluster, signer };
        rotating.serve("bystander", json!({})).await;
        rotating
    }

    /// Returns the status of the new Signer's rotation.
    async fn serve(&self, name: &str, changes: Value) -> Value {
        self.cluster.add_namespace(name).await;
        self.cluster.add_signer(pod_signer(name, for_requests(changes))).await;
        self.cluster.await_phase(name, "Steady").await
    }

    async fn crash(&self) {
        self.signer.lock().await.restart().await;
    }

    async fn end_the_delay(&self, name: &str) {
        self.cluster.edit_signer(name, json!({"trustBundle": {"propagationDelay": "0s"}})).await;
    }

    async fn store(&self, name: &str, entry: &str) {
        let data = json!({format!("example.com_{name}.json"): ByteString(entry.into())});
        self.cluster.call("PATCH", STORE, json!({"data": data})).await;
    }

    async fn stored(&self, name: &str) -> String {
        let entry =
            self.cluster.read(STORE).await["data"][format!("example.com_{name}.json")].take();
        String::from_utf8(serde_json::from_value::<ByteString>(entry).unwrap().0).unwrap()
    }
}

fn files(ca: &Ca) -> Value {
    json!({"tls.crt": ca.certificate, "tls.key": ca.key})
}

async fn a_rotation_on_command_keeps_every_certificate_trusted_through_crashes(it: &Rotating) {
    let (cluster, draft) = (&it.cluster, request("asked"));
    let steady = it.serve("asked", json!({})).await;
    cluster.await_condition("asked", "PodCertificates", "NotServed", "feature gate").await;
    let old_bundle = cluster.await_bundle("asked", "asked", 1).await;

    cluster.purser_csr(&["rotate", "asked"]).await.success();
    it.crash().await;
    let publishing = cluster.await_phase("asked", "Publishing").await;
    assert_eq!(publishing["signingCA"], steady["signingCA"]);
    let (both, by_old) =
        (cluster.await_bundle("asked", "asked", 2).await, cluster.issue(&draft).await);
    assert!(is_trusted(&by_old, &old_bundle));

    let address = format!("--csr-signer={}", it.signer.lock().await.grpc);
    let gateway = Running::start("metrics-gateway", &["--no-cluster", &address]).await;
    eventually("the phase in the metrics", async || {
        let page = gateway.metrics().await;
        let phase =
            r#"purser_csr_ca_rotation_phase{signer="example.com/asked",phase="publishing"}"#;
        if sample(&page, phase) == Some(1.0) { Ok(()) } else { Err(page) }
    })
    .await;

    it.end_the_delay("asked").await;
    cluster.await_phase("asked", "Retiring").await;
    it.crash().await;
    let by_new = cluster.issue(&draft).await;
    assert!(!is_trusted(&by_new, &old_bundle));
    assert!(is_trusted(&by_old, &both) && is_trusted(&by_new, &both));
    assert_eq!(cluster.await_bundle("asked", "asked", 2).await, both);
    let retiring = cluster.await_phase("asked", "Retiring").await;
    assert_eq!(retiring["signingCA"], publishing["nextCA"]);
    assert_eq!(retiring["retiredCAs"], json!([steady["signingCA"]]));
    let dropped: Timestamp = retiring["nextStepTime"].as_str().unwrap().parse().unwrap();
    assert!(dropped.as_second() > purser_tests::certs::x509::Certificate::first(&by_old).not_after);
    assert_eq!(it.stored("asked").await.matches("BEGIN PRIVATE KEY").count(), 1);
    assert!(!it.signer.lock().await.process.log().contains("PRIVATE"));
}

/// The shortest life of a CA is 20 minutes, so the test moves the stored times.
async fn an_old_ca_is_rotated_and_dropped_with_nobody_watching(it: &Rotating) {
    let changes =
        json!({"managedCA": {"lifetime": "100h"}, "trustBundle": {"propagationDelay": "1s"}});
    let first = it.serve("aging", changes).await;
    let old_bundle = it.cluster.await_bundle("aging", "aging", 1).await;
    let edit = async |pointer: &str, time: Timestamp| {
        let mut entry: Value = serde_json::from_str(&it.stored("aging").await).unwrap();
        *entry.pointer_mut(pointer).unwrap() = json!(time);
        it.store("aging", &entry.to_string()).await;
    };
    let soon = || Timestamp::now() + Duration::from_secs(1);
    edit("/signing/notBefore", soon() - Duration::from_hours(50)).await;
    let retiring = it.cluster.await_phase("aging", "Retiring").await;
    assert_eq!(retiring["retiredCAs"], json!([first["signingCA"]]));

    edit("/retired/0/until", soon()).await;
    assert_eq!(it.cluster.await_phase("aging", "Steady").await["signingCA"], retiring["signingCA"]);
    let bundle = it.cluster.await_bundle("aging", "aging", 1).await;
    assert!(
        bundle != old_bundle && is_trusted(&it.cluster.issue(&request("aging")).await, &bundle)
    );
}

async fn a_ca_that_is_swapped_by_hand_gets_the_same_overlap(it: &Rotating) {
    let (cluster, draft, [old, new]) = (&it.cluster, request("swap"), ["old", "new"].map(Ca::new));
    cluster.put_secret(ca_secret("swap", files(&old))).await;
    it.serve("swap", json!({"managedCA": null, "caSecretName": "swap"})).await;
    assert!(cluster.purser_csr(&["rotate", "swap"]).await.failure().contains("has no managedCA"));

    let expired = Ca::make("expired", None, |ca| {
        ca.not_after = (SystemTime::now() - Duration::from_hours(1)).into()
    });
    cluster.put_secret(ca_secret("swap", files(&expired))).await;
    cluster.await_condition("swap", "Ready", "UsingLastGoodCA", "expired").await;

    cluster.put_secret(ca_secret("swap", files(&new))).await;
    cluster.await_phase("swap", "Publishing").await;
    it.crash().await;
    let both = cluster.await_bundle("swap", "swap", 2).await;
    assert!(both.contains(&old.certificate) && both.contains(&new.certificate));
    assert!(old.signed(&cluster.issue(&draft).await));

    it.end_the_delay("swap").await;
    cluster.await_phase("swap", "Retiring").await;
    assert!(new.signed(&cluster.issue(&draft).await));

    let said = cluster.purser_csr(&["distrust", "swap"]).await.success();
    assert!(said.contains("No CA signs"), "{said}");
    cluster.await_condition("swap", "Ready", "CADistrusted", "").await;
    assert_eq!(cluster.await_bundle("swap", "swap", 1).await, old.certificate);
}

async fn a_namespace_that_refuses_the_bundle_holds_up_the_switch_and_is_named(it: &Rotating) {
    let cluster = &it.cluster;
    it.serve("frozen", json!({"trustBundle": {"propagationDelay": "0s"}})).await;
    let old_bundle = cluster.await_bundle("frozen", "frozen", 1).await;
    let map = "/api/v1/namespaces/frozen/configmaps/purser-trust-bundle";
    cluster.call("PATCH", map, json!({"immutable": true})).await;
    cluster.purser_csr(&["rotate", "frozen"]).await.success();
    cluster.await_condition("frozen", "TrustPublished", "CallRefused", "in frozen").await;
    assert!(is_trusted(&cluster.issue(&request("frozen")).await, &old_bundle));

    cluster.call("DELETE", map, Value::Null).await;
    cluster.await_phase("frozen", "Retiring").await;
}

async fn a_compromised_ca_is_dropped_at_once(it: &Rotating) {
    let (cluster, draft) = (&it.cluster, request("leaked"));
    it.serve("leaked", json!({})).await;
    let stolen = cluster.issue(&draft).await;
    let typo = cluster.purser_csr(&["distrust", "leaked", "--ca=abc"]).await.failure();
    assert!(typo.contains("has no CA abc"), "{typo}");

    cluster.purser_csr(&["distrust", "leaked"]).await.success();
    let bundle = cluster.await_bundle("leaked", "leaked", 1).await;
    assert!(!is_trusted(&stolen, &bundle) && is_trusted(&cluster.issue(&draft).await, &bundle));
}

async fn a_damaged_entry_stops_only_its_signer_and_is_kept(it: &Rotating) {
    let cluster = &it.cluster;
    it.serve("damaged", json!({})).await;
    let (bundle, entry) =
        (cluster.await_bundle("damaged", "damaged", 1).await, it.stored("damaged").await);
    it.store("damaged", &entry[..100]).await;
    cluster.await_condition("damaged", "Ready", "CAInvalid", "is damaged").await;
    cluster.approved("damaged", &request("damaged")).await;
    cluster.issue(&request("bystander")).await;
    assert_eq!(it.stored("damaged").await, entry[..100]);
    assert_eq!(cluster.await_bundle("damaged", "damaged", 1).await, bundle);

    it.store("damaged", &entry).await;
    assert!(is_trusted(&cluster.issued("damaged").await, &bundle));
}

#[tokio::test]
async fn with_no_right_to_store_cas_an_operators_ca_still_signs_and_the_status_says_what_lacks() {
    let (cluster, ca) = (Cluster::start().await, Ca::new("ca"));
    cluster.install_crds().await;
    let path = "/apis/rbac.authorization.k8s.io/v1/namespaces/purser/roles/purser-csr-signer";
    let mut role = cluster.read(path).await;
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["verbs"] != json!(["create"]));
    cluster.call("PUT", path, role).await;
    cluster
        .await_review(
            json!({"verb": "create", "resource": "secrets", "namespace": "purser"}),
            false,
        )
        .await;
    cluster.put_secret(ca_secret("own", files(&ca))).await;
    cluster
        .add_signer(pod_signer(
            "own",
            for_requests(json!({"managedCA": null, "caSecretName": "own"})),
        ))
        .await;
    cluster.add_signer(pod_signer("managed", json!({}))).await;

    let _signer = cluster.signer(None, &["--signer-domains=example.com"]).await;
    assert!(ca.signed(&cluster.issue(&request("own")).await));
    cluster.await_condition("own", "TrustPublished", "CANotStored", "forbidden").await;
    cluster.await_condition("managed", "Ready", "CANotStored", "forbidden").await;

    // As the chart renders it.
    cluster.kubectl(&["create", "secret", "generic", "-npurser", "purser-signer-cas"], "").await;
    cluster.await_condition("managed", "Ready", "Signing", "").await;
}
