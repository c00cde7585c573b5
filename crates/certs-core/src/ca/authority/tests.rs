use proptest::prelude::*;
use rcgen::{IsCa, KeyUsagePurpose, date_time_ymd};

use super::*;
use crate::encoding::pem;
use crate::testing::{self, Ca, at, mutations, seeded};

fn load(certificates: &[&Ca], key: &Ca) -> Result<Authority, AuthorityError> {
    let file: String = certificates.iter().map(|ca| ca.pem.as_str()).collect();
    Authority::from_pem(&file, &key.key_pem())
}

fn issued_chain(authority: &Authority) -> Vec<Certificate> {
    let request = testing::request("alice", &[], &[]);
    Certificate::from_pem(&testing::issue(authority, &request, 1).unwrap().pem).unwrap()
}

#[test]
fn the_key_chooses_between_an_old_and_a_new_ca_of_one_name() {
    let (old, new) = (Ca::root("ca"), Ca::root("ca"));
    for ca in [&old, &new] {
        let chain = issued_chain(&load(&[&old, &new], ca).unwrap());
        assert_eq!(chain.len(), 1);
        assert!(chain[0].is_issued_by(&ca.certificate()));
    }
}

#[test]
fn intermediates_are_appended_in_order_and_the_root_is_not() {
    let root = Ca::root("root");
    let middle = root.child("middle");
    let issuing = middle.child("issuing");
    let namesake = root.child("middle");
    let chain = issued_chain(&load(&[&root, &middle, &issuing, &namesake], &issuing).unwrap());
    assert_eq!(chain[1..], [issuing.certificate(), middle.certificate()]);
}

#[test]
fn a_ca_signed_by_a_namesake_with_another_kind_of_key_is_no_root() {
    let mut old = Ca::root("kubernetes");
    old.key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let new = old.child("kubernetes");
    assert_eq!(issued_chain(&new.authority())[1..], [new.certificate()]);
}

#[test]
fn a_ca_renewed_with_its_key_takes_over_when_it_becomes_valid() {
    let old = Ca::root_with("ca", |ca| ca.not_after = date_time_ymd(2031, 1, 1));
    let new = old.renewed(|ca| {
        ca.not_before = date_time_ymd(2032, 1, 1);
        ca.not_after = date_time_ymd(2040, 1, 1);
    });
    let authority = load(&[&old, &new], &old).unwrap();
    let expiry = |year| authority.issuer(at(year)).map(|issuer| issuer.not_after);
    assert_eq!(expiry(2030), Ok(at(2031)));
    assert_eq!(expiry(2031), Err(Unusable::NotYetValid(at(2032))));
    assert_eq!(expiry(2032), Ok(at(2040)));
    assert_eq!(expiry(2040), Err(Unusable::Expired(at(2040))));
}

#[test]
fn a_bad_pair_is_refused_with_its_cause() {
    let good = Ca::root("good");
    let leaf = Ca::root_with("leaf", |ca| ca.is_ca = IsCa::ExplicitNoCa);
    let crl = Ca::root_with("crl", |ca| ca.key_usages = vec![KeyUsagePurpose::CrlSign]);
    assert_eq!(load(&[&leaf], &good).unwrap_err(), AuthorityError::Mismatch);
    assert_eq!(load(&[&good, &leaf], &leaf).unwrap_err(), AuthorityError::NotCa);
    assert_eq!(load(&[&crl], &crl).unwrap_err(), AuthorityError::NoCertSign);
    assert_eq!(load(&[], &good).unwrap_err(), CertificateError::Missing.into());
    assert!(load(&[&good; 32], &good).is_ok());
    assert_eq!(load(&[&good; 33], &good).unwrap_err(), AuthorityError::TooMany(33));
    let keyless = Authority::from_pem(&good.pem, &good.pem);
    assert_eq!(keyless.unwrap_err(), KeyError::Missing.into());
}

#[test]
fn mutated_files_never_panic_and_what_loads_signs_with_its_own_key() {
    let ca = Ca::root("root").child("ca");
    let file = ca.pem.clone() + &ca.key_pem();
    let as_pem = |label: &'static str, der: Vec<u8>, rest: String| {
        mutations(der).prop_map(move |der| (pem::encode(label, &der) + &rest).into_bytes())
    };
    let files = prop_oneof![
        mutations(file.into_bytes()),
        as_pem("CERTIFICATE", ca.certificate().der, ca.key_pem()),
        as_pem("PRIVATE KEY", ca.key.serialize_der(), ca.pem.clone()),
    ];
    let request = testing::request("alice", &[], &[]);
    seeded(3000, files, |file| {
        let file = String::from_utf8_lossy(&file);
        if let Ok(authority) = Authority::from_pem(&file, &file)
            && let Some(issued) = testing::issue(&authority, &request, 1)
        {
            let chain = Certificate::from_pem(&issued.pem).unwrap();
            prop_assert!(chain[0].is_issued_by(authority.certificate()));
        }
        Ok(())
    });
}
