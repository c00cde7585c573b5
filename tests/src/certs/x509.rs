//! Takes certificates apart with other libraries than the signer's, in the terms of the cases.

use std::collections::BTreeMap;
use std::net::IpAddr;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ECDSA_P384_SHA384_ASN1, UnparsedPublicKey};
use serde_json::{Value, json};
use x509_cert::der::asn1::{AnyRef, BitStringRef, ObjectIdentifier};
use x509_cert::der::{Decode, Encode, Reader, SliceReader, Tagged};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};
use x509_cert::spki::SubjectPublicKeyInfoRef;
use x509_cert::time::Time;

/// The elements inside a constructed one, unsorted and uninterpreted.
fn children(der: &[u8]) -> Vec<Vec<u8>> {
    let mut reader = SliceReader::new(AnyRef::from_der(der).unwrap().value()).unwrap();
    let mut found = Vec::new();
    while !reader.is_finished() {
        found.push(reader.tlv_bytes().unwrap().to_vec());
    }
    found
}

fn body(der: &[u8]) -> &[u8] {
    AnyRef::from_der(der).unwrap().value()
}

#[derive(Debug)]
pub struct Certificate {
    pub serial: Vec<u8>,
    pub algorithm: Vec<u8>,
    pub issuer: Vec<u8>,
    pub not_before: i64,
    pub not_after: i64,
    pub subject: Vec<u8>,
    pub public_key: Vec<u8>,
    pub extensions: Vec<Extension>,
    signed: Vec<u8>,
    signature: Vec<u8>,
}

impl Certificate {
    pub fn chain(pem: &[u8]) -> Vec<Self> {
        pem::parse_many(pem).unwrap().iter().map(|block| Self::parse(block.contents())).collect()
    }

    pub fn first(pem: &[u8]) -> Self {
        Self::chain(pem).remove(0)
    }

    fn parse(der: &[u8]) -> Self {
        let [signed, _, signature] = children(der).try_into().unwrap();
        let [_, serial, algorithm, issuer, validity, subject, public_key, extensions] =
            children(&signed).try_into().unwrap();
        let seconds = |der| Time::from_der(der).unwrap().to_unix_duration().as_secs() as i64;
        let validity = children(&validity);
        Self {
            serial: body(&serial).to_vec(),
            not_before: seconds(&validity[0]),
            not_after: seconds(&validity[1]),
            extensions: Vec::from_der(body(&extensions)).unwrap(),
            signature: BitStringRef::from_der(&signature).unwrap().raw_bytes().to_vec(),
            algorithm,
            issuer,
            subject,
            public_key,
            signed,
        }
    }

    /// Checks the signature of a P-256 or P-384 CA, and its name byte for byte, as Go clients do.
    pub fn is_issued_by(&self, ca: &Self) -> bool {
        let key = SubjectPublicKeyInfoRef::from_der(&ca.public_key).unwrap().subject_public_key;
        let keys = [&ECDSA_P256_SHA256_ASN1, &ECDSA_P384_SHA384_ASN1]
            .map(|curve| UnparsedPublicKey::new(curve, key.raw_bytes()));
        self.issuer == ca.subject
            && keys.iter().any(|key| key.verify(&self.signed, &self.signature).is_ok())
    }

    pub fn describe_subject(&self) -> Value {
        let describe_set = |set: &Vec<u8>| children(set).iter().map(|a| attribute(a)).collect();
        children(&self.subject).iter().map(describe_set).collect::<Vec<Vec<_>>>().into()
    }

    pub fn describe_extensions(&self) -> BTreeMap<String, Value> {
        let described: BTreeMap<_, _> = self.extensions.iter().map(extension).collect();
        assert_eq!(described.len(), self.extensions.len(), "an extension is repeated");
        described
    }
}

/// The public key of a request, and the names of the extensions that it asks for.
pub fn read_request(pem: &str) -> (Vec<u8>, Vec<String>) {
    let der = pem::parse(pem).unwrap().into_contents();
    let [_, _, key, attributes] = children(&children(&der)[0]).try_into().unwrap();
    let asked = (children(&attributes).iter().map(|attribute| children(attribute)))
        .filter(|parts| name_of(&parts[0]) == "1.2.840.113549.1.9.14")
        .flat_map(|parts| children(&children(&parts[1])[0]))
        .map(|extension| name_of(&children(&extension)[0]))
        .collect();
    (key, asked)
}

fn name_of(oid: &[u8]) -> String {
    let dotted = <ObjectIdentifier>::from_der(oid).unwrap().to_string();
    let name = match dotted.as_str() {
        "2.5.4.3" => "CN",
        "2.5.4.5" => "serialNumber",
        "2.5.4.6" => "C",
        "2.5.4.7" => "L",
        "2.5.4.8" => "ST",
        "2.5.4.9" => "street",
        "2.5.4.10" => "O",
        "2.5.4.11" => "OU",
        "2.5.4.17" => "postalCode",
        "2.5.29.14" => "subjectKeyIdentifier",
        "2.5.29.15" => "keyUsage",
        "2.5.29.17" => "subjectAltName",
        "2.5.29.19" => "basicConstraints",
        "2.5.29.35" => "authorityKeyIdentifier",
        "2.5.29.37" => "extendedKeyUsage",
        "1.3.6.1.5.5.7.3.1" => "serverAuth",
        "1.3.6.1.5.5.7.3.2" => "clientAuth",
        other => other,
    };
    name.to_owned()
}

fn attribute(der: &[u8]) -> String {
    let [oid, value] = children(der).try_into().unwrap();
    let value = AnyRef::from_der(&value).unwrap();
    format!("{}={}:{}", name_of(&oid), value.tag(), String::from_utf8_lossy(value.value()))
}

fn extension(extension: &Extension) -> (String, Value) {
    let name = name_of(&extension.extn_id.to_der().unwrap());
    let der = extension.extn_value.as_bytes();
    let mut shape = json!({"critical": extension.critical});
    match name.as_str() {
        "keyUsage" => {
            let flags =
                KeyUsage::from_der(der).unwrap().0.into_iter().map(|flag| format!("{flag:?}"));
            shape["value"] = flags.map(|flag| flag[..1].to_lowercase() + &flag[1..]).collect();
        }
        "extendedKeyUsage" => {
            let purposes = ExtendedKeyUsage::from_der(der).unwrap().0;
            shape["value"] = purposes.iter().map(|id| name_of(&id.to_der().unwrap())).collect();
        }
        "subjectAltName" => shape["value"] = children(der).iter().map(|n| alt_name(n)).collect(),
        "basicConstraints" => shape["ca"] = BasicConstraints::from_der(der).unwrap().ca.into(),
        _ => {}
    }
    (name, shape)
}

fn alt_name(der: &[u8]) -> String {
    let (bytes, text) = (body(der), String::from_utf8_lossy(body(der)));
    match (der[0], bytes.len()) {
        (0x81, _) => format!("email:{text}"),
        (0x82, _) => format!("DNS:{text}"),
        (0x86, _) => format!("URI:{text}"),
        (0x87, 4) => format!("IP:{}", IpAddr::from(<[u8; 4]>::try_from(bytes).unwrap())),
        (0x87, 16) => format!("IP:{}", IpAddr::from(<[u8; 16]>::try_from(bytes).unwrap())),
        _ => format!("other:{der:02x?}"),
    }
}
