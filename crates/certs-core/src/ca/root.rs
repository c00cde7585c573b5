//! Makes a self-signed CA.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use jiff::Timestamp;

use super::authority::BACKDATE;
use super::certificate::short_digest;
use super::issue::signature_algorithm;
use super::key::SoftwareKey;
use crate::encoding::{der, oid, pem, time};
use crate::{AltNames, Certificate, SigningKey, Subject};

/// A common name holds 64 characters, and ends in the CA's id.
const MAX_NAME_CHARS: usize = 47;

/// A new P-256 CA that can issue only leaves, and its key in PEM. `None` if the library fails.
pub(crate) fn generate(
    name: &str,
    trust_domain: Option<&str>,
    now: Timestamp,
    lifetime: Duration,
) -> Option<(Certificate, String)> {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).ok()?;
    let key_pem = pem::encode("PRIVATE KEY", pair.to_pkcs8v1().ok()?.as_ref());
    let key = SoftwareKey::from_pem(&key_pem).ok()?;
    let info = key.public_key().encode();
    let hash = digest(&SHA256, &info);
    // Each CA has a name of its own, so that a client with two need not guess.
    let common_name = format!("{name:.MAX_NAME_CHARS$} {}", short_digest(&info));
    let subject = Subject { common_name, ..Subject::default() }.encode();
    let algorithm = signature_algorithm(key.public_key().key_type());
    let validity = [now.checked_sub(BACKDATE).ok()?, now.checked_add(lifetime).ok()?];
    let unsigned = der::sequence::<&[u8]>(&[
        &der::encode(der::CONTEXT_0, &[[der::INTEGER, 1, 2]]),
        &der::unsigned(&hash.as_ref()[16..]),
        &algorithm,
        &subject,
        &der::sequence(&validity.map(time::encode)),
        &subject,
        &info,
        &der::encode(der::CONTEXT_3, &[extensions(&hash.as_ref()[..20], trust_domain)]),
    ]);
    let signature = der::bit_string(&key.sign(&unsigned).ok()?);
    let certificate = Certificate::from_der(&der::sequence(&[unsigned, algorithm, signature]));
    Some((certificate.ok()?, key_pem))
}

fn extensions(key_id: &[u8], trust_domain: Option<&str>) -> Vec<u8> {
    const CERT_AND_CRL_SIGN: &[u8] = &[der::BIT_STRING, 2, 1, 0x06];
    let with_no_ca_below = der::sequence(&[[der::BOOLEAN, 1, 0xff], [der::INTEGER, 1, 0]]);
    let mut list = vec![
        der::extension(oid::KEY_USAGE, true, CERT_AND_CRL_SIGN),
        der::extension(oid::BASIC_CONSTRAINTS, true, &with_no_ca_below),
        der::extension(oid::SUBJECT_KEY_ID, false, &der::encode(der::OCTET_STRING, &[key_id])),
    ];
    let uris = Vec::from_iter(trust_domain.map(|domain| format!("spiffe://{domain}")));
    let names = AltNames { uris, ..AltNames::default() }.encode();
    list.extend(names.map(|names| der::extension(oid::SUBJECT_ALT_NAME, false, &names)));
    der::sequence(&list)
}
