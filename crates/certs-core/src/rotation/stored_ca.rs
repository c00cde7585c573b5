//! A CA in the form in which it is stored, so that it can sign on after its Secret has changed.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ca::root;
use crate::{Certificate, SignError};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredCa {
    /// See [`Certificate::id`].
    pub id: String,
    /// PEM: the CA's certificate, with whatever else its file held, and the links up to the anchor.
    pub certificates: String,
    /// PEM: the top of its chain, which is what clients trust.
    pub anchor: String,
    pub key: StoredKey,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// csr-signer made it.
    pub is_managed: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredKey {
    Pem(String),
    /// The name under which the operator offers a key that is held elsewhere.
    Offered(String),
}

impl fmt::Debug for StoredKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pem(_) => f.write_str("Pem(..)"),
            Self::Offered(name) => write!(f, "Offered({name})"),
        }
    }
}

impl StoredCa {
    /// An operator's CA. `own` is the certificate in `file` that signs.
    pub fn provided(
        own: &Certificate,
        file: &[Certificate],
        roots: &[Certificate],
        key: StoredKey,
    ) -> Self {
        let known = [file, roots].concat();
        let chain = own.chain(&known);
        let mut certificates: String = file.iter().map(Certificate::to_pem).collect();
        // Clients hold only the anchor, so each leaf must bring all the links below it.
        for link in chain.split_last().into_iter().flat_map(|it| it.1).map(|it| it.to_pem()) {
            if !certificates.contains(&link) {
                certificates += &link;
            }
        }
        Self {
            id: own.id(),
            certificates,
            anchor: chain.last().unwrap_or(&own).to_pem(),
            key,
            not_before: own.not_before,
            not_after: chain.iter().map(|link| link.not_after).fold(own.not_after, Ord::min),
            is_managed: false,
        }
    }

    /// A CA with a new key.
    pub fn generate(
        signer_name: &str,
        trust_domain: Option<&str>,
        now: Timestamp,
        lifetime: Duration,
    ) -> Result<Self, SignError> {
        let (root, key) = root::generate(signer_name, trust_domain, now, lifetime)
            .ok_or_else(|| SignError("a new key could not be made".into()))?;
        let ca = Self::provided(&root, std::slice::from_ref(&root), &[], StoredKey::Pem(key));
        Ok(Self { is_managed: true, ..ca })
    }
}
