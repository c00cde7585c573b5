use std::time::Duration;

use jiff::Timestamp;

use super::pki::{Authority, Identity, IssueSettings, Pair, verify};

const TERMS: IssueSettings = IssueSettings {
    namespace: "purser",
    cluster_domain: "cluster.local",
    lifetime: Duration::from_hours(90 * 24),
};

fn day(number: u64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + Duration::from_hours(24 * number)
}

fn new_ca() -> Authority {
    Authority::renewed(&Pair::default(), day(0)).unwrap()
}

fn renew(ca: &Authority, held: &Pair, service: &str, settings: IssueSettings, today: u64) -> Pair {
    ca.renew(held.clone(), &service.parse().unwrap(), &settings, day(today)).unwrap()
}

#[test]
fn a_certificate_is_renewed_with_a_new_key_once_a_third_is_left() {
    let ca = new_ca();
    let first = renew(&ca, &Pair::default(), "stats", TERMS, 0);
    assert!(renew(&ca, &first, "stats", TERMS, 59) == first);
    assert!(renew(&ca, &first, "stats", TERMS, 61).key != first.key);
}

#[test]
fn a_certificate_is_replaced_when_anything_about_it_is_wrong() {
    let ca = new_ca();
    let held = renew(&ca, &Pair::default(), "stats,readers", TERMS, 0);
    let replaced =
        |ca, held: &Pair, service, settings| renew(ca, held, service, settings, 1) != *held;
    assert!(!replaced(&ca, &held, "stats,readers", TERMS));

    for service in ["stats", "stats,writers", "other,readers"] {
        assert!(replaced(&ca, &held, service, TERMS), "{service}");
    }
    for settings in [
        IssueSettings { namespace: "other", ..TERMS },
        IssueSettings { namespace: "007", ..TERMS },
        IssueSettings { cluster_domain: "example.com", ..TERMS },
        IssueSettings { lifetime: Duration::from_hours(48), ..TERMS },
    ] {
        assert!(replaced(&ca, &held, "stats,readers", settings));
    }
    let other_ca = new_ca();
    assert!(replaced(&other_ca, &held, "stats,readers", TERMS));
    for key in ["", "rubbish", &other_ca.pair.key] {
        assert!(replaced(&ca, &Pair { key: key.into(), ..held.clone() }, "stats,readers", TERMS));
    }
}

#[test]
fn through_twenty_years_a_pod_one_run_behind_and_one_up_to_date_trust_each_other() {
    let hosts = ["stats.purser.svc".to_owned()];
    let mut ca = new_ca();
    let mut held = renew(&ca, &Pair::default(), "stats", TERMS, 0);
    let mut ca_renewals = 0;
    for today in (20..20 * 365).step_by(20) {
        let next_ca = Authority::renewed(&ca.pair, day(today)).unwrap();
        let next = renew(&next_ca, &held, "stats", TERMS, today);
        verify(&held.certificate, &next_ca.pair.certificate, &hosts, day(today)).unwrap();
        verify(&next.certificate, &ca.pair.certificate, &hosts, day(today)).unwrap();
        ca_renewals += usize::from(next_ca.pair != ca.pair);
        (ca, held) = (next_ca, next);
    }
    assert_eq!(ca_renewals, 2);
}

#[test]
fn a_secret_that_holds_something_else_is_not_overwritten() {
    let ca = new_ca();
    for held in [
        renew(&ca, &Pair::default(), "stats", TERMS, 0),
        Pair { key: String::new(), ..ca.pair.clone() },
        Pair { key: new_ca().pair.key, ..ca.pair.clone() },
    ] {
        let error = Authority::renewed(&held, day(1)).err().unwrap();
        assert!(error.to_string().contains("empty it to start afresh"), "{error}");
    }
}

#[test]
fn a_service_is_a_name_and_at_most_one_group() {
    for bad in ["", ",group", "Stats", "a.b", "stats,", "stats,one,two", &"a".repeat(64)] {
        assert!(bad.parse::<Identity>().is_err(), "{bad:?}");
    }
}
