//! The names and CAs that a custom signer may not have.

use purser_kubernetes_core::is_dns_name;

use super::SpecError;
use crate::{Certificate, quote};

/// Whether custom signers may live under `domain`.
pub fn check_domain(domain: &str) -> Result<(), &'static str> {
    if !is_dns_name(domain) || !domain.contains('.') {
        return Err("a signer domain is a lower-case DNS name such as example.com");
    }
    let dotted = format!(".{domain}");
    if dotted.ends_with(".kubernetes.io") || dotted.ends_with(".k8s.io") {
        return Err("names under kubernetes.io and k8s.io are reserved");
    }
    Ok(())
}

/// The domain of a name that a `Signer` may claim.
pub fn check_signer_name(name: &str) -> Result<&str, SpecError> {
    let error = |why| SpecError::new("signerName", format!("{}: {why}", quote(name)));
    match name.split_once('/') {
        Some((domain, path)) if is_dns_name(path) => {
            check_domain(domain).map(|()| domain).map_err(error)
        }
        _ => Err(error("write DOMAIN/NAME in lower case, such as example.com/webhooks")),
    }
}

/// Whether something signed under one of `certificates` might pass with those who trust
/// `protected`: it has the same key, or was issued by it, or issued it.
pub fn is_related(certificates: &[Certificate], protected: &Certificate) -> bool {
    certificates.iter().any(|own| {
        (own.public_key.is_some() && own.public_key == protected.public_key)
            || own.is_issued_by(protected)
            || protected.is_issued_by(own)
    })
}
