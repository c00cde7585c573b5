use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::custom::Spec;
use crate::testing::{self, at, seeded, strings};

const HOUR: Duration = Duration::from_hours(1);

fn signer(trust_domain: Option<&str>, longest: Duration, now: Timestamp) -> SignerConfig {
    let policy = Policy::new(&Spec {
        usages: &strings(&["server auth"]),
        key_types: &strings(&[&key().key_type().to_string()]),
        dns_names: &strings(&["{serviceAccount}.{namespace}.svc", "{any}.{namespace}.svc"]),
        uris: &strings(&["https://{namespace}.example.com"]),
        trust_domain,
        ..Spec::default()
    });
    let ca = testing::Ca::root_with("ca", |ca| ca.not_after = rcgen::date_time_ymd(2031, 1, 1));
    let rules = Rules::Custom(policy.unwrap().into());
    SignerConfig::with_ca(rules, Ca(Arc::new(ca.authority())), longest, now)
}

fn spec(key: &PublicKey) -> PodSpec<'_> {
    PodSpec {
        signer_name: "example.com/a",
        namespace: "shop",
        service_account: "web",
        public_key: Some(key),
        lifetime: 24 * HOUR,
        annotation: None,
    }
}

fn key() -> PublicKey {
    testing::request("a", &[], &[]).public_key
}

#[test]
fn a_pod_gets_one_uri_and_only_the_names_that_its_account_spells() {
    let (key, signer) = (key(), signer(Some("example.com"), HOUR, at(2030)));
    let names = |service_account| {
        let spec = PodSpec { service_account, ..spec(&key) };
        let plan = PodPlan::new(spec, Some(&signer), Selection::Selected, at(2030));
        Vec::from_iter(plan.names.labelled())
    };
    assert_eq!(names("web"), ["DNS:web.shop.svc", "URI:spiffe://example.com/ns/shop/sa/web"]);
    assert_eq!(names("web.bank"), ["URI:spiffe://example.com/ns/shop/sa/web.bank"]);
    assert!(names("../../bank/sa/web").is_empty());
}

#[test]
fn only_what_the_pod_itself_fixes_is_denied() {
    let (key, late) = (key(), at(2031) - HOUR / 2);
    let good = signer(Some("example.com"), HOUR, at(2030));
    let step = |spec, signer: &SignerConfig, selection, now| {
        format!("{:?}", PodPlan::new(spec, Some(signer), selection, now).step)
    };
    let selected = |spec, signer: &SignerConfig| step(spec, signer, Selection::Selected, at(2030));
    let (plain, keyless) = (spec(&key), PodSpec { public_key: None, ..spec(&key) });
    let annotated = PodSpec { annotation: Some("example.com/dns"), ..plain };
    for (found, expected) in [
        (selected(plain, &good), "Sign("),
        (selected(keyless, &good), "Deny(\"UnsupportedKeyType"),
        (selected(annotated, &good), "Deny(\"InvalidUnverifiedUserAnnotations"),
        (selected(keyless, &SignerConfig { has_stale_rules: true, ..good.clone() }), "Wait"),
        (selected(plain, &signer(None, HOUR, at(2030))), "Refuse(\"PodsNotServed"),
        (selected(plain, &signer(Some("a.b"), HOUR, at(2032))), "Stall(\"CAExpired"),
        (step(plain, &good, Selection::Selected, late), "Stall(\"CAExpiring"),
        (step(keyless, &good, Selection::NotSelected, at(2030)), "Refuse(\"NamespaceNotSelected"),
        (step(plain, &good, Selection::Unknown("down"), at(2030)), "Stall(\"CannotWatch"),
        (step(plain, &good, Selection::Loading, at(2030)), "Wait"),
    ] {
        assert!(found.starts_with(expected), "{found} is not {expected}");
    }
}

#[test]
fn whatever_is_signed_has_times_that_the_api_server_accepts() {
    let (key, range) = (key(), || prop_oneof![3600..3700u64, 3600..7_862_400u64]);
    seeded(200, (range(), range(), range(), any::<u128>()), |(asked, longest, ca_left, serial)| {
        let [asked, longest, ca_left] = [asked, longest, ca_left].map(Duration::from_secs);
        let now = at(2031) - ca_left;
        let spec = PodSpec { lifetime: asked, ..spec(&key) };
        let signer = signer(Some("example.com"), longest, now);
        let plan = PodPlan::new(spec, Some(&signer), Selection::Selected, now);
        let PodStep::Sign(ca, template) = plan.step else { panic!("{plan:?}") };
        let issued = ca.0.build(&template, now, serial).unwrap().assemble(&[]);
        let life = issued.not_after.duration_since(issued.not_before).unsigned_abs();
        prop_assert!((HOUR..=asked.min(longest)).contains(&life) && issued.not_after <= at(2031));
        prop_assert!((now - HOUR / 15..now).contains(&issued.not_before));
        let window = issued.not_before + HOUR / 6..=issued.not_after - HOUR / 6;
        prop_assert!(window.contains(&issued.refresh_at()));
        Ok(())
    });
}

#[test]
fn a_trust_domain_is_a_bare_lower_case_name() {
    let accepts = |it| Policy::new(&Spec { trust_domain: Some(it), ..Spec::default() }).is_ok();
    assert!(["example.com", "prod", "a_b.example"].into_iter().all(accepts));
    assert!(!["", "Example.com", "spiffe://a", "a:1", "a/b", "a..b"].into_iter().any(accepts));
}
