//! Requests that a person approves, and kubelets' requests that csr-signer approves itself.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use purser_tests::certs::ca::Ca;
use purser_tests::certs::requests::{Draft, certificate};
use purser_tests::certs::x509::{Certificate, read_request};
use purser_tests::quota_cluster::QuotaCluster;
use rand::RngExt;
use serde_json::json;
use tokio::time::sleep;

use super::{Count, Pace};

const RETRY_PAUSE: Duration = Duration::from_millis(300);

pub struct Certificates {
    requests: Api<Csr>,
    /// Every CA that the signers have been given.
    pub cas: Mutex<Vec<Ca>>,
    /// The requests for which no good certificate has been seen.
    owed: Mutex<BTreeSet<String>>,
    asked: Count,
    pub issued: Count,
    /// The index of the CA that signed the last one.
    pub last_issuer: Mutex<usize>,
}

impl Certificates {
    pub fn new(cluster: &QuotaCluster, ca: &Ca) -> Self {
        let (requests, cas) = (Api::all(cluster.client.clone()), vec![ca.clone()].into());
        let (owed, asked, issued, last_issuer) = Default::default();
        Self { requests, cas, owed, asked, issued, last_issuer }
    }

    pub async fn keep_asking(self: Arc<Self>, mut pace: Pace) {
        while pace.rest(100..700).await {
            self.ask(pace.random.random()).await;
        }
    }

    /// Tries until the request is stored, and approved unless it is a kubelet's. Returns its name.
    pub async fn ask(&self, as_kubelet: bool) -> String {
        let name = format!("request-{}", self.asked.add(1));
        let draft = if as_kubelet { Draft::kubelet(&name, &[]) } else { Draft::client() };
        self.owed.lock().insert(name.clone());
        self.submit(&name, &draft, !as_kubelet).await;
        name
    }

    /// Waits for a certificate from another signer, outside this record.
    pub async fn obtain(&self, name: &str, draft: &Draft) -> Vec<u8> {
        self.submit(name, draft, true).await;
        loop {
            if let Some(pem) = self.requests.get(name).await.ok().as_ref().and_then(certificate) {
                let _ = self.requests.delete(name, &DeleteParams::default()).await;
                return pem.into();
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn submit(&self, name: &str, draft: &Draft, approves: bool) {
        let request = draft.object(name);
        while !is_done(self.requests.create(&PostParams::default(), &request).await, 409) {
            sleep(RETRY_PAUSE).await;
        }
        // It is gone if an earlier try worked, and its certificate has been collected.
        while approves && !is_done(self.approve(name).await, 404) {
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn approve(&self, name: &str) -> kube::Result<Csr> {
        let condition = json!({"type": "Approved", "status": "True"});
        let patch = Patch::Merge(json!({"status": {"conditions": [condition]}}));
        self.requests.patch_subresource("approval", name, &PatchParams::default(), &patch).await
    }

    pub async fn keep_collecting(self: Arc<Self>, mut pace: Pace) {
        while pace.rest(500..1500).await {
            let _ = self.collect().await;
        }
    }

    /// Deletes the requests that have a certificate for their own key, from one of our CAs.
    async fn collect(&self) -> kube::Result<()> {
        for csr in self.requests.list(&ListParams::default()).await? {
            let Some(pem) = certificate(&csr) else { continue };
            let (key, _) = read_request(&String::from_utf8_lossy(&csr.spec.request.0));
            let issuer = self.cas.lock().iter().rposition(|ca| ca.signed(pem));
            if let Some(issuer) = issuer.filter(|_| Certificate::first(pem).public_key == key) {
                *self.last_issuer.lock() = issuer;
                self.issued.add(self.owed.lock().remove(&csr.name_any()).into());
                self.requests.delete(&csr.name_any(), &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }

    pub async fn unissued(&self) -> Vec<String> {
        self.collect().await.unwrap();
        self.owed.lock().iter().map(|name| format!("{name} has no good certificate")).collect()
    }
}

fn is_done(outcome: kube::Result<Csr>, code_if_done_before: u16) -> bool {
    match outcome {
        Err(kube::Error::Api(status)) => status.code == code_if_done_before,
        outcome => outcome.is_ok(),
    }
}
