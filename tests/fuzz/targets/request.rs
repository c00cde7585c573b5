//! Whatever DER reads as a request is issued with the subject and names that were judged, and no more.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use purser_certs_core::{
    Authority, Certificate, CertificateTemplate, PublicKey, Request, SignError, SigningKey,
    Subject, Usage,
};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};

struct NoKey(PublicKey);

impl SigningKey for NoKey {
    fn public_key(&self) -> &PublicKey {
        &self.0
    }

    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, SignError> {
        Ok(vec![0])
    }
}

static CA: LazyLock<Authority> = LazyLock::new(|| {
    let der = include_bytes!("../seeds/certificate/ca");
    let read = x509_cert::Certificate::from_der(der).unwrap();
    let key =
        PublicKey::from_der(&read.tbs_certificate().subject_public_key_info().to_der().unwrap());
    Authority::new(vec![Certificate::from_der(der).unwrap()], Box::new(NoKey(key.unwrap())))
        .unwrap()
});

libfuzzer_sys::fuzz_target!(|der: &[u8]| {
    let Ok(request) =
        Request::from_pem(pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der)).as_bytes())
    else {
        return;
    };
    let template =
        CertificateTemplate::of(&request, &[Usage::CLIENT_AUTH], Duration::from_secs(3600));
    let unsigned = CA.build(&template, CA.certificate().not_before, 1).unwrap();
    let issued = pem::parse(unsigned.assemble(&[0]).pem).unwrap().into_contents();
    let subject = Certificate::from_der(&issued).unwrap().subject();
    assert_eq!(sorted(subject), sorted(request.subject.clone()));

    let theirs = x509_cert::Certificate::from_der(&issued).unwrap();
    let theirs = theirs.tbs_certificate();
    assert!(!theirs.get_extension::<BasicConstraints>().unwrap().unwrap().1.ca);
    let key = PublicKey::from_der(&theirs.subject_public_key_info().to_der().unwrap());
    assert_eq!(key.as_ref(), Some(&request.public_key));
    let names = theirs.get_extension::<SubjectAltName>().unwrap().map(|(_, names)| names.0);
    assert!(names.iter().flatten().map(labelled).eq(request.names.labelled()));
});

/// DER orders the values of an attribute by their encoding.
fn sorted(mut subject: Subject) -> Subject {
    for values in [
        &mut subject.countries,
        &mut subject.provinces,
        &mut subject.localities,
        &mut subject.streets,
        &mut subject.postal_codes,
        &mut subject.organizations,
        &mut subject.organizational_units,
    ] {
        values.sort();
    }
    subject
}

fn labelled(name: &GeneralName) -> String {
    match name {
        GeneralName::DnsName(name) => format!("DNS:{name}"),
        GeneralName::Rfc822Name(name) => format!("email:{name}"),
        GeneralName::UniformResourceIdentifier(name) => format!("URI:{name}"),
        GeneralName::IpAddress(address) => match <[u8; 4]>::try_from(address.as_bytes()) {
            Ok(address) => format!("IP:{}", std::net::IpAddr::from(address)),
            Err(_) => {
                let address = <[u8; 16]>::try_from(address.as_bytes()).unwrap();
                format!("IP:{}", std::net::IpAddr::from(address))
            }
        },
        other => panic!("{other:?} was issued"),
    }
}
