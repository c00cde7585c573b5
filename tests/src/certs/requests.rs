//! Makes requests, and reads what became of them.

use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest as Csr, CertificateSigningRequestCondition as Condition,
    CertificateSigningRequestSpec,
};
use kube::api::ObjectMeta;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

pub const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
pub const KUBELET_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const KUBELET_SERVING: &str = "kubernetes.io/kubelet-serving";

#[derive(Clone, Debug)]
pub struct Draft {
    pub signer: String,
    pub pem: String,
    pub usages: Vec<String>,
    pub seconds: Option<i32>,
}

pub fn request_pem(
    key: &KeyPair,
    common_name: &str,
    group: Option<&str>,
    hosts: &[&str],
) -> String {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name = DistinguishedName::new();
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.serialize_request(key).unwrap().pem().unwrap()
}

impl Draft {
    pub fn new(signer: &str, pem: String) -> Self {
        let is_client = [CLIENT, KUBELET_CLIENT].contains(&signer);
        let purpose = if is_client { "client auth" } else { "server auth" };
        let usages = vec!["digital signature".into(), purpose.into()];
        Self { signer: signer.into(), pem, usages, seconds: None }
    }

    pub fn named(signer: &str, common_name: &str, group: Option<&str>, hosts: &[&str]) -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self::new(signer, request_pem(&key, common_name, group, hosts))
    }

    pub fn client() -> Self {
        Self::named(CLIENT, "alice", Some("dev"), &[])
    }

    /// One that the client signer fails.
    pub fn invalid() -> Self {
        Self { usages: vec!["server auth".into()], ..Self::client() }
    }

    /// A serving request if it has hosts, else a client's.
    pub fn kubelet(node: &str, hosts: &[&str]) -> Self {
        let signer = if hosts.is_empty() { KUBELET_CLIENT } else { KUBELET_SERVING };
        Self::named(signer, &format!("system:node:{node}"), Some("system:nodes"), hosts)
    }

    pub fn object(&self, name: &str) -> Csr {
        Csr {
            metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
            spec: CertificateSigningRequestSpec {
                request: ByteString(self.pem.clone().into()),
                signer_name: self.signer.clone(),
                usages: Some(self.usages.clone()),
                expiration_seconds: self.seconds,
                ..CertificateSigningRequestSpec::default()
            },
            status: None,
        }
    }
}

pub fn certificate(csr: &Csr) -> Option<&[u8]> {
    Some(&csr.status.as_ref()?.certificate.as_ref()?.0)
}

pub fn conditions(csr: &Csr) -> &[Condition] {
    csr.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default()
}

pub fn condition<'a>(csr: &'a Csr, kind: &str) -> Option<&'a Condition> {
    conditions(csr).iter().find(|condition| condition.type_ == kind)
}

pub fn is_settled(csr: &Csr) -> bool {
    certificate(csr).is_some() || condition(csr, "Failed").is_some()
}
