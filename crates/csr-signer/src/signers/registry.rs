//! Every signer name that is served, as it stands at one moment.

use std::collections::BTreeMap;

use purser_certs_core::SignerConfig;

use super::status::WantedStatus;

/// Stands for every signer name that we do not serve, since anyone can make up more.
pub(crate) const OTHER_SIGNERS: &str = "other";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct SignerRegistry {
    /// Each signer by its name. The four built-in ones are always there.
    pub(crate) configs: BTreeMap<String, SignerConfig>,
    /// What each Signer object's status should say, by the object's name.
    pub(crate) wanted: BTreeMap<String, WantedStatus>,
}

impl SignerRegistry {
    /// The name under which a signer is counted.
    pub(crate) fn label<'a>(&self, signer_name: &'a str) -> &'a str {
        if self.configs.contains_key(signer_name) { signer_name } else { OTHER_SIGNERS }
    }
}
