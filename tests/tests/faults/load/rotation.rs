//! A Signer whose managed CA is replaced again and again, and a client that holds its certificates to the bundle.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use parking_lot::Mutex;
use purser_tests::certs::pods::pod_signer;
use purser_tests::certs::requests::Draft;
use purser_tests::certs::x509::Certificate;
use purser_tests::quota_cluster::{QuotaCluster, path};
use purser_tests::send;
use serde_json::{Value, json};

use super::Pace;
use super::certificates::Certificates;

pub const NAME: &str = "managed";
pub const BUNDLE: &str = "configmaps/purser-trust-bundle";
pub const FILE: &str = "example.com_managed.pem";
pub const SIGNER_NAME: &str = "example.com/managed";
const SIGNER: &str = "/apis/purser.dev/v1alpha1/signers/managed";
const ROTATE_EVERY: Duration = Duration::from_secs(60);

pub struct Rotation {
    client: Client,
    requests: Arc<Certificates>,
    issued: Mutex<Vec<Certificate>>,
    /// Those that the bundle did not cover when they were first seen.
    early: Mutex<Vec<String>>,
}

impl Rotation {
    pub async fn prepare(cluster: &QuotaCluster, requests: Arc<Certificates>) -> Self {
        cluster.namespace(NAME, json!({})).await;
        let changes = json!({"usages": ["digital signature", "server auth"], "subject": {"commonNames": ["{any}"]}, "trustBundle": {"propagationDelay": "2s"}});
        cluster
            .send("POST", "/apis/purser.dev/v1alpha1/signers", pod_signer(NAME, changes))
            .await
            .unwrap();
        let (issued, early) = Default::default();
        Self { client: cluster.client.clone(), requests, issued, early }
    }

    pub async fn keep_rotating(self: Arc<Self>, mut pace: Pace) {
        let mut due = Instant::now();
        while pace.rest(1000..3000).await {
            self.issue_one().await;
            if Instant::now() >= due && self.rotate().await.is_ok() {
                due = Instant::now() + ROTATE_EVERY;
            }
        }
    }

    async fn rotate(&self) -> kube::Result<Value> {
        let ca = send(&self.client, "GET", SIGNER, &Value::Null).await?["status"]["rotation"]["signingCA"].take();
        send(
            &self.client,
            "PATCH",
            SIGNER,
            &json!({"metadata": {"annotations": {"purser.dev/rotate-ca": ca}}}),
        )
        .await
    }

    async fn issue_one(&self) {
        let name = format!("{NAME}-{}", self.issued.lock().len());
        let leaf = Certificate::first(
            &self.requests.obtain(&name, &Draft::named(SIGNER_NAME, "web", None, &[])).await,
        );
        if self.bundle().await.is_ok_and(|cas| !cas.iter().any(|ca| leaf.is_issued_by(ca))) {
            self.early.lock().push(format!("{name} was issued before its CA was trusted"));
        }
        self.issued.lock().push(leaf);
    }

    async fn bundle(&self) -> kube::Result<Vec<Certificate>> {
        let map = send(&self.client, "GET", &path(NAME, BUNDLE), &Value::Null).await?;
        Ok(Certificate::chain(map["data"][FILE].as_str().unwrap_or_default().as_bytes()))
    }

    /// How many certificates there are, and from how many CAs.
    pub fn counts(&self) -> (usize, usize) {
        let issued = self.issued.lock();
        (issued.len(), BTreeSet::from_iter(issued.iter().map(|it| &it.issuer)).len())
    }

    /// No certificate expires during a run.
    pub async fn untrusted(&self) -> Vec<String> {
        let cas = self.bundle().await.unwrap();
        let dropped = self
            .issued
            .lock()
            .iter()
            .filter(|leaf| !cas.iter().any(|ca| leaf.is_issued_by(ca)))
            .count();
        self.early
            .lock()
            .iter()
            .cloned()
            .chain((dropped > 0).then(|| format!("{dropped} certificates are no longer trusted")))
            .collect()
    }
}
