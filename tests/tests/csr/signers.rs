//! Steps that the tests of pods' certificates, rotations and keys share.

use purser_tests::certs::pods::{pod_key, pod_request, requests_in};
use purser_tests::certs::requests::Draft;
use purser_tests::certs::x509::Certificate;
use purser_tests::{Output, binary, eventually, minor_version, openssl, run, send};
use serde_json::{Value, json};

use crate::cluster::Cluster;

const SIGNERS: &str = "/apis/purser.dev/v1alpha1/signers";

/// What lets a Signer serve CertificateSigningRequests too.
pub fn for_requests(mut changes: Value) -> Value {
    changes["usages"] = json!(["digital signature", "server auth"]);
    changes["subject"] = json!({"commonNames": ["{any}"]});
    changes
}

pub fn request(signer: &str) -> Draft {
    Draft::named(&format!("example.com/{signer}"), "web", None, &[])
}

pub fn is_trusted(chain: &[u8], bundle: &str) -> bool {
    let leaf = Certificate::first(chain);
    Certificate::chain(bundle.as_bytes()).iter().any(|ca| leaf.is_issued_by(ca))
}

/// Has OpenSSL check a chain against its roots.
pub async fn verify(chain: &[u8], roots: &str, options: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("chain"), chain).unwrap();
    std::fs::write(folder.path().join("roots"), roots).unwrap();
    openssl(folder.path(), &format!("verify -CAfile roots -untrusted chain {options}chain")).await;
}

impl Cluster {
    pub async fn install_crds(&self) {
        self.create_all(&run(binary("purser"), &["crds"], "").await.success()).await;
        self.until(SIGNERS, "the kind to be served", |list| list["items"].is_array()).await;
    }

    /// Kubernetes has them from 1.34.
    pub async fn serves_pods(&self) -> bool {
        minor_version(&self.plane.client()).await >= 34
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        send(&self.plane.client(), method, path, &body).await.expect(path)
    }

    /// Null if there is no such object.
    pub async fn read(&self, path: &str) -> Value {
        match send(&self.plane.client(), "GET", path, &Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            found => found.expect(path),
        }
    }

    pub async fn until(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{what} at {path}"), async || {
            let object = self.read(path).await;
            if holds(&object) { Ok(object) } else { Err(object.to_string()) }
        })
        .await
    }

    pub async fn add_namespace(&self, name: &str) {
        self.call("POST", "/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
    }

    pub async fn add_signer(&self, signer: Value) {
        self.call("POST", SIGNERS, signer).await;
    }

    pub async fn edit_signer(&self, name: &str, spec: Value) {
        self.call("PATCH", &format!("{SIGNERS}/{name}"), json!({"spec": spec})).await;
    }

    pub async fn put_secret(&self, secret: Value) {
        self.kubectl(&["apply", "--validate=false", "-f-"], &secret.to_string()).await;
    }

    /// Waits until a condition of the Signer has this reason and these words.
    pub async fn await_condition(&self, name: &str, kind: &str, reason: &str, words: &str) {
        let fits = |it: &Value| {
            it["type"] == kind
                && it["reason"] == reason
                && it["message"].to_string().contains(words)
        };
        self.until(&format!("{SIGNERS}/{name}"), &format!("{kind} {reason}: {words}"), |signer| {
            signer["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(fits))
        })
        .await;
    }

    /// Returns the status of the rotation, once it is in this phase and its bundle is published.
    pub async fn await_phase(&self, name: &str, phase: &str) -> Value {
        let is_reached = |signer: &Value| {
            let status = &signer["status"];
            status["rotation"]["phase"] == phase && status["conditions"][1]["reason"] == "Published"
        };
        self.until(&format!("{SIGNERS}/{name}"), phase, is_reached).await["status"]["rotation"]
            .take()
    }

    /// Waits until the namespace's ConfigMap has so many CAs of `example.com/SIGNER`.
    pub async fn await_bundle(&self, namespace: &str, signer: &str, count: usize) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/purser-trust-bundle");
        let file = format!("example.com_{signer}.pem");
        let pem = |map: &Value| map["data"][&file].as_str().unwrap_or_default().to_owned();
        let has_them = |map: &Value| pem(map).matches("BEGIN CERTIFICATE").count() == count;
        pem(&self.until(&path, &format!("{count} CAs in {file}"), has_them).await)
    }

    pub async fn ask_as_pod(&self, namespace: &str, name: &str, signer: &str) {
        let request = pod_request(name, &format!("example.com/{signer}"), &pod_key());
        self.call("POST", &requests_in(namespace), request).await;
    }

    /// The status of a pod's request, once it has a condition.
    pub async fn answer(&self, namespace: &str, name: &str) -> Value {
        let path = format!("{}/{name}", requests_in(namespace));
        self.until(&path, "an answer", |it| it["status"]["conditions"].is_array()).await["status"]
            .take()
    }

    pub async fn pod_chain(&self, namespace: &str, name: &str) -> Vec<u8> {
        let status = self.answer(namespace, name).await;
        status["certificateChain"].as_str().unwrap_or_else(|| panic!("{status}")).into()
    }

    /// `purser csr ARGS`, with only a kubeconfig.
    pub async fn purser_csr(&self, args: &[&str]) -> Output {
        let mut command = binary("purser");
        command.arg("csr").arg("--kubeconfig").arg(self.plane.kubeconfig());
        run(command, args, "").await
    }
}
