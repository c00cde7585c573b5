//! What is published of one Signer, and under which names.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use kube::core::{Selector, SelectorExt};
use purser_certs_core::Certificate;
use purser_certs_core::rotation::file_stem;

use super::NamespaceEntry;

/// One Signer's CAs, and where they belong.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bundle {
    pub(super) signer_name: String,
    pub(super) file: String,
    pub(super) pem: String,
    pub(super) digest: u64,
    pub(super) namespaces: Namespaces,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Namespaces {
    None,
    Selected(Selector),
    /// The Signer has a mistake, so those that have the bundle keep it.
    AsTheyAre,
}

impl Bundle {
    pub(crate) fn new(signer_name: &str, pem: String, namespaces: Namespaces) -> Self {
        let (file, digest) = (file_name(signer_name), digest(&pem));
        Self { signer_name: signer_name.into(), file, pem, digest, namespaces }
    }

    /// A ClusterTrustBundle takes no X.509 v1 certificate, and cannot be empty.
    pub(super) fn for_cluster(&self) -> Option<String> {
        let all = Certificate::from_pem(&self.pem).ok()?;
        let pem: String = all.iter().filter(|it| !it.is_v1).map(Certificate::to_pem).collect();
        Some(pem).filter(|pem| !pem.is_empty())
    }

    pub(super) fn belongs_in(&self, namespace: &NamespaceEntry, is_there: bool) -> bool {
        match &self.namespaces {
            _ if self.pem.is_empty() => false,
            Namespaces::None => false,
            Namespaces::Selected(selector) => selector.matches(&namespace.labels),
            Namespaces::AsTheyAre => is_there,
        }
    }
}

pub(super) fn file_name(signer_name: &str) -> String {
    format!("{}.pem", file_stem(signer_name))
}

pub(super) fn bundle_name(signer_name: &str) -> String {
    format!("{}:live", signer_name.replace('/', ":"))
}

/// Keyed, since tenants can write the ConfigMaps.
pub(super) fn digest(pem: &str) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(pem)
}
