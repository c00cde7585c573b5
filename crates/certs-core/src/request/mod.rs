//! A PKCS#10 request, reduced to what the API server's admission saw of it.

pub(crate) mod names;
pub(crate) mod public_key;
mod strict_pem;
pub(crate) mod subject;
mod uri;
pub(crate) mod usage;

use crate::encoding::der::{self, Element, Malformed, Reader, Signed};
use crate::encoding::oid;
use crate::{AltNames, PublicKey, Subject};

/// Why a request cannot be signed by anyone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    #[error("the request cannot be read: {0}")]
    Unreadable(&'static str),
    #[error("the request was not signed by its own key")]
    BadSignature,
}

impl From<Malformed> for RequestError {
    fn from(error: Malformed) -> Self {
        Self::Unreadable(error.0)
    }
}

/// All that a certificate takes from a request. Other extensions and attributes are dropped.
#[derive(Clone, Debug)]
pub struct Request {
    pub subject: Subject,
    pub names: AltNames,
    pub public_key: PublicKey,
    der: Vec<u8>,
}

impl Request {
    /// Reads `spec.request`. The signature is left to [`Request::verify`], which costs far more.
    pub fn from_pem(pem: &[u8]) -> Result<Self, RequestError> {
        Self::from_der(strict_pem::first_request(pem).map_err(RequestError::Unreadable)?)
    }

    pub fn from_der(der: Vec<u8>) -> Result<Self, RequestError> {
        let mut fields = Signed::read(&der)?.content.children();
        fields.take(der::INTEGER)?;
        Ok(Self {
            subject: Subject::decode(fields.sequence()?)?,
            public_key: PublicKey::decode(fields.sequence()?)?,
            names: requested_names(fields.take(der::CONTEXT_0)?.children())?,
            der,
        })
    }

    /// Checks the proof of possession. The few algorithms that the cryptography library lacks
    /// pass, since the API server has checked every request that it stored.
    pub fn verify(&self) -> Result<(), RequestError> {
        match self.public_key.signed(&Signed::read(&self.der)?) {
            Some(false) => Err(RequestError::BadSignature),
            Some(true) | None => Ok(()),
        }
    }
}

fn requested_names(mut attributes: Reader<'_>) -> der::Result<AltNames> {
    let mut names = None;
    while !attributes.is_empty() {
        // The API server ignores attributes that it cannot read, and so never saw their names.
        let Ok(Some(extensions)) = extension_request(attributes.any()?) else {
            continue;
        };
        let mut extensions = Reader(extensions.raw).sequence()?;
        while !extensions.is_empty() {
            let (id, value) = extensions.extension()?;
            if id == oid::SUBJECT_ALT_NAME && names.replace(AltNames::decode(value)?).is_some() {
                return Err(Malformed("it asks for alternative names twice"));
            }
        }
    }
    Ok(names.unwrap_or_default())
}

/// The first value of an attribute, if the attribute is an extension request.
fn extension_request(attribute: Element<'_>) -> der::Result<Option<Element<'_>>> {
    let mut parts = Reader(attribute.raw).sequence()?;
    let id = parts.take(der::OID)?.body;
    let mut values = parts.take(der::SET)?.children();
    let first = values.any()?;
    while !values.is_empty() {
        values.any()?;
    }
    Ok((id == oid::EXTENSION_REQUEST).then_some(first))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{self, mutations, seeded};

    fn sample() -> String {
        testing::request_pem("alice", &["dev"], &["a.example.com", "192.0.2.1", "spiffe://a/b"])
    }

    #[test]
    fn a_changed_subject_breaks_the_signature() {
        let mut der = strict_pem::first_request(sample().as_bytes()).unwrap();
        assert_eq!(Request::from_der(der.clone()).unwrap().verify(), Ok(()));
        let at = der.windows(5).position(|bytes| bytes == b"alice").unwrap();
        der[at] = b'A';
        assert_eq!(Request::from_der(der).unwrap().verify(), Err(RequestError::BadSignature));
    }

    #[test]
    fn names_in_an_attribute_that_the_api_server_ignores_are_dropped() {
        let names = der::encode(der::OCTET_STRING, &[b"\x30\x03\x82\x01a"]);
        let extensions = der::sequence(&[der::sequence(&[der::oid(oid::SUBJECT_ALT_NAME), names])]);
        let read = |trailer: &[u8]| {
            let values = der::encode(der::SET, &[&extensions, trailer]);
            let attribute = der::sequence(&[der::oid(oid::EXTENSION_REQUEST), values]);
            requested_names(Reader(&attribute)).unwrap().dns
        };
        assert_eq!(read(b""), ["a"]);
        assert!(read(b"\x04\x7f").is_empty());
    }

    #[test]
    fn mutated_der_never_panics_and_what_parses_can_be_issued() {
        let der = strict_pem::first_request(sample().as_bytes()).unwrap();
        let authority = testing::Ca::root("ca").authority();
        seeded(3000, mutations(der), |der| {
            if let Ok(request) = Request::from_der(der) {
                let _ = request.verify();
                let issued = testing::issue(&authority, &request, 1).unwrap();
                let certificate = crate::Certificate::from_pem(&issued.pem).unwrap();
                prop_assert!(!certificate[0].is_ca);
            }
            Ok(())
        });
    }

    #[test]
    fn mutated_pem_never_panics_or_yields_another_identity() {
        seeded(3000, mutations(sample().into_bytes()), |pem| {
            if let Ok(request) = Request::from_pem(&pem)
                && request.public_key.signed(&Signed::read(&request.der).unwrap()) == Some(true)
            {
                prop_assert_eq!(request.subject.common_name, "alice");
            }
            Ok(())
        });
    }
}
