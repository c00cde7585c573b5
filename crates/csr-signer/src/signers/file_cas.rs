//! The CAs that flags name.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use purser_certs_core::{Authority, BuiltinSigner, Certificate};
use purser_transport::files::LastGood;

use super::{Ca, CustomSigners, Rules, SignerConfig, SignerRegistry, Signing, files};
use crate::{Error, Flags};

#[derive(Clone)]
pub(crate) struct FileCas {
    pairs: Vec<(&'static [BuiltinSigner], LastGood<Arc<Authority>>)>,
    protected: LastGood<Arc<[Certificate]>>,
    longest: Duration,
}

impl FileCas {
    pub(crate) fn open(flags: &Flags) -> Result<Self, Error> {
        let mut pairs = Vec::new();
        for pair in flags.signing.pairs().map_err(Error::Flags)? {
            pairs.push((pair.signers, LastGood::open(pair.files.into(), files::authority)?));
        }
        let own = flags.service.ca_files().filter(|_| !flags.signer_domains.is_empty());
        let protected = flags.protected_ca_files.iter().chain(own).cloned().collect();
        Ok(Self {
            pairs,
            protected: LastGood::open(protected, files::certificates)?,
            longest: flags.signing.cluster_signing_duration,
        })
    }

    /// Reads the files again. Blocks.
    pub(crate) fn reloaded(mut self) -> Self {
        self.pairs.iter_mut().for_each(|(_, pair)| pair.reload());
        self.protected.reload();
        self
    }

    /// All signers as they stand at `now`.
    pub(crate) fn registry(
        &self,
        custom: Option<&CustomSigners>,
        now: Timestamp,
    ) -> SignerRegistry {
        let mut registry = SignerRegistry::default();
        for signer in BuiltinSigner::ALL {
            registry.configs.insert(signer.name().to_owned(), self.config(signer, now));
        }
        if let Some(custom) = custom {
            let signing = self.pairs.iter().flat_map(|(_, pair)| pair.value.certificates());
            let own: Vec<_> = signing.chain(self.protected.value.iter()).collect();
            custom.add_to(&mut registry, &own, now);
        }
        registry
    }

    fn config(&self, signer: BuiltinSigner, now: Timestamp) -> SignerConfig {
        let rules = Rules::Builtin(signer);
        match self.pairs.iter().find(|(signers, _)| signers.contains(&signer)) {
            None => SignerConfig::without_ca(rules, Signing::Off),
            Some((_, pair)) => SignerConfig {
                warning: pair.problem.as_ref().map(ToString::to_string),
                ..SignerConfig::with_ca(rules, Ca(Arc::clone(&pair.value)), self.longest, now)
            },
        }
    }
}
