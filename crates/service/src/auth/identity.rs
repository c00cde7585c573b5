//! A caller who has proved who it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use purser_certs_core::Certificate;

use super::Right;

/// The caller's id, in the extensions of every gRPC request when authentication is on.
#[derive(Clone, Debug)]
pub struct Caller(Arc<str>);

impl Caller {
    /// Short, and the same for one user through every rotation of its token or certificate.
    pub fn id(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Proof {
    Certificate { expires: SystemTime },
    TokenFile,
    Kubernetes,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(super) proof: Proof,
    pub(super) name: String,
    pub(super) uid: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) extra: Option<BTreeMap<String, Vec<String>>>,
}

impl Identity {
    /// Reads a certificate as Kubernetes does: the last common name is the user, each organisation
    /// a group.
    pub(crate) fn of_certificate(der: &[u8]) -> Option<Self> {
        let certificate = Certificate::from_der(der).ok()?;
        let subject = certificate.subject();
        Some(Self {
            proof: Proof::Certificate { expires: certificate.not_after.into() },
            name: Some(subject.common_name).filter(|name| !name.is_empty())?,
            uid: None,
            groups: subject.organizations,
            extra: None,
        })
    }

    /// A connection can outlast the certificate that opened it.
    pub(super) fn is_current(&self) -> bool {
        !matches!(self.proof, Proof::Certificate { expires } if expires < SystemTime::now())
    }

    /// The cluster's groups grant nothing by their names, since an identity provider chooses those.
    pub(super) fn grants(&self, right: Right) -> bool {
        self.proof != Proof::Kubernetes
            && self.groups.iter().any(|group| group.strip_prefix("purser:") == Some(right.verb()))
    }

    pub(super) fn caller(&self) -> Caller {
        // The same name from two issuers is two users.
        let issuer = match self.proof {
            Proof::Certificate { .. } => "certificate",
            Proof::TokenFile => "file",
            Proof::Kubernetes => "kubernetes",
        };
        Caller(BASE64.encode(&fingerprint(&format!("{issuer}:{}", self.name))[..18]).into())
    }
}

/// Tokens are kept and compared only as this, so neither timing nor a memory dump gives them away.
pub(super) fn fingerprint(secret: &str) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest(&SHA256, secret.as_bytes()).as_ref());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admin(proof: Proof) -> Identity {
        Identity {
            proof,
            name: "admin".into(),
            uid: None,
            groups: vec!["purser:remove".into()],
            extra: None,
        }
    }

    #[test]
    fn only_our_own_issuers_groups_grant_rights() {
        assert!(admin(Proof::TokenFile).grants(Right::Remove));
        assert!(!admin(Proof::TokenFile).grants(Right::Read));
        assert!(!admin(Proof::Kubernetes).grants(Right::Remove));
    }

    #[test]
    fn a_caller_survives_rotation_and_differs_by_issuer() {
        let expired = admin(Proof::Certificate { expires: SystemTime::UNIX_EPOCH });
        let renewed = admin(Proof::Certificate {
            expires: SystemTime::now() + std::time::Duration::from_secs(3600),
        });
        assert!(!expired.is_current() && renewed.is_current());
        assert_eq!(expired.caller().id(), renewed.caller().id());
        assert_ne!(renewed.caller().id(), admin(Proof::TokenFile).caller().id());
    }
}
