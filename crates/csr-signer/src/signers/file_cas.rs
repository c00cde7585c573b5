//! The CAs that flags name.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use purser_certs_core::{
    Authority, AuthorityError, BuiltinSigner, Ca, Certificate, Rules, SignerConfig, Signing,
};
use purser_transport::files::{FileError, Reloading, TextFile};

use super::{CustomSigners, SignerRegistry};
use crate::remote_keys::{KeyLocation, RemoteKeys};
use crate::{Error, Flags};

pub(crate) struct FileCas {
    pairs: Vec<(&'static [BuiltinSigner], Reloading<Arc<Authority>>)>,
    protected: Reloading<Arc<[Certificate]>>,
    longest: Duration,
}

impl FileCas {
    pub(crate) fn open(flags: &Flags, remote_keys: &Arc<RemoteKeys>) -> Result<Self, Error> {
        let mut pairs = Vec::new();
        for pair in flags.signing.pairs().map_err(Error::Flags)? {
            pairs.push((pair.signers, open_pair(pair.files, remote_keys)?));
        }
        let own = flags.service.ca_files().filter(|_| !flags.signer_domains.is_empty());
        let protected = flags.protected_ca_files.iter().chain(own).cloned().collect();
        let longest = flags.signing.cluster_signing_duration;
        Ok(Self { pairs, protected: Reloading::open(protected, certificates)?, longest })
    }

    /// All signers as they stand at `now`.
    pub(crate) fn registry(
        &self,
        custom: Option<&CustomSigners>,
        now: Timestamp,
    ) -> SignerRegistry {
        let configs =
            BuiltinSigner::ALL.map(|signer| (signer.name().to_owned(), self.config(signer, now)));
        let mut registry = SignerRegistry { configs: configs.into(), ..SignerRegistry::default() };
        if let Some(custom) = custom {
            let signing = Vec::from_iter(self.pairs.iter().map(|(_, pair)| pair.get()));
            let protected = self.protected.get();
            let own = signing.iter().flat_map(|ca| ca.certificates()).chain(&*protected);
            custom.add_to(&mut registry, &Vec::from_iter(own), now);
        }
        registry
    }

    fn config(&self, signer: BuiltinSigner, now: Timestamp) -> SignerConfig {
        let rules = Rules::Builtin(signer);
        match self.pairs.iter().find(|(signers, _)| signers.contains(&signer)) {
            None => SignerConfig::without_ca(rules, Signing::Off),
            Some((_, pair)) => SignerConfig {
                warning: pair.problem().map(|error| error.to_string()),
                ..SignerConfig::with_ca(rules, Ca(pair.get()), self.longest, now)
            },
        }
    }
}

fn open_pair(
    [certificate, key]: [PathBuf; 2],
    remote_keys: &Arc<RemoteKeys>,
) -> Result<Reloading<Arc<Authority>>, Error> {
    let Some(location) = key.to_str().and_then(KeyLocation::parse) else {
        return Ok(Reloading::open(vec![certificate, key], authority)?);
    };
    let location = location
        .and_then(|it| remote_keys.check(&it).and(remote_keys.check_not_offered(&it)).map(|()| it))
        .map_err(|why| Error::Flags(format!("the key of {}: {why}", certificate.display())))?;
    let remote_keys = remote_keys.clone();
    let read = move |files: &[TextFile]| {
        let authority = remote_keys.authority(certificates(files)?.to_vec(), &location);
        authority.map(Arc::new).map_err(|error| files[0].error(error))
    };
    Ok(Reloading::open(vec![certificate], read)?)
}

/// Reads a CA from a certificate file and a key file.
fn authority(files: &[TextFile]) -> Result<Arc<Authority>, FileError> {
    let (certificates, key) = (&files[0], &files[1]);
    let authority = Authority::from_pem(&certificates.text, &key.text);
    authority.map(Arc::new).map_err(|error| match error {
        AuthorityError::Key(_) => key.error(error),
        AuthorityError::Mismatch => {
            certificates.error(format!("{error} in {}", key.path().display()))
        }
        _ => certificates.error(error),
    })
}

/// Reads the certificates of any number of bundles.
fn certificates(files: &[TextFile]) -> Result<Arc<[Certificate]>, FileError> {
    let mut all = Vec::new();
    for file in files {
        all.extend(Certificate::from_pem(&file.text).map_err(|error| file.error(error))?);
    }
    Ok(all.into())
}
