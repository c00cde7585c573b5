//! PodCertificateRequests as a kubelet of Kubernetes 1.34 makes them, and the Signers that serve them.

use k8s_openapi::ByteString;
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use serde_json::{Value, json};

pub const API: &str = "/apis/certificates.k8s.io/v1alpha1";

pub fn requests_in(namespace: &str) -> String {
    format!("{API}/namespaces/{namespace}/podcertificaterequests")
}

/// What most pods ask their kubelet for.
pub fn pod_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// From the pod `pod-NAME`, which runs as the account web. `key` is P-256 or Ed25519.
pub fn pod_request(name: &str, signer_name: &str, key: &KeyPair) -> Value {
    const UID: &str = "6f1c0e5e-6d5a-4a51-9c3e-0b1f6a2d7c48";
    let pod = format!("pod-{name}");
    json!({
        "apiVersion": "certificates.k8s.io/v1alpha1",
        "kind": "PodCertificateRequest",
        "metadata": {
            "name": name,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": UID}],
        },
        "spec": {
            "signerName": signer_name,
            "podName": pod, "podUID": UID,
            "serviceAccountName": "web", "serviceAccountUID": UID,
            "nodeName": "worker", "nodeUID": UID,
            "pkixPublicKey": ByteString(key.subject_public_key_info()),
            "proofOfPossession": ByteString(key.sign(UID.as_bytes()).unwrap()),
        },
    })
}

/// The Signer of `example.com/NAME`, for the pods of the namespace `NAME`. A null in `changes` removes.
pub fn pod_signer(name: &str, changes: Value) -> Value {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let mut spec = json!({
        "signerName": format!("example.com/{name}"),
        "maxDuration": "24h",
        "managedCA": {},
        "podCertificates": {"trustDomain": "example.com", "namespaceSelector": selector},
    });
    let fields = spec.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    json!({"apiVersion": "purser.dev/v1alpha1", "kind": "Signer", "metadata": {"name": name}, "spec": spec})
}

/// A Secret in the namespace purser that a Signer may use.
pub fn ca_secret(name: &str, files: Value) -> Value {
    let labels = json!({"purser.dev/signer-ca": "true"});
    let metadata = json!({"name": name, "namespace": "purser", "labels": labels});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files})
}
