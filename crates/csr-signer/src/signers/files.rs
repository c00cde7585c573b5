//! CAs and certificates in files.

use std::sync::Arc;

use purser_certs_core::{Authority, AuthorityError, Certificate};
use purser_transport::files::{FileError, TextFile};

/// From a certificate file and a key file.
pub(super) fn authority(files: &[TextFile]) -> Result<Arc<Authority>, FileError> {
    let (certificates, key) = (&files[0], &files[1]);
    let authority = Authority::from_pem(certificates.text.as_bytes(), key.text.as_bytes());
    authority.map(Arc::new).map_err(|error| match error {
        AuthorityError::Key(_) => key.error(error),
        AuthorityError::Mismatch => {
            certificates.error(format!("{error} in {}", key.path().display()))
        }
        _ => certificates.error(error),
    })
}

/// From any number of bundles.
pub(super) fn certificates(files: &[TextFile]) -> Result<Arc<[Certificate]>, FileError> {
    let mut all = Vec::new();
    for file in files {
        all.extend(Certificate::from_pem(file.text.as_bytes()).map_err(|error| file.error(error))?);
    }
    Ok(all.into())
}
