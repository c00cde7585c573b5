use proptest::prelude::*;

use super::*;
use crate::testing::{self, Ca, at, seeded};
use crate::{Authority, Certificate};

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

fn goal(source: Source) -> Goal {
    Goal { source, longest: HOUR, delay: 10 * MINUTE, rotate: None, distrusted: Vec::new() }
}

fn managed() -> Goal {
    goal(Source::Managed { lifetime: 12 * HOUR })
}

fn provided(ca: &Ca, roots: &[Certificate]) -> Goal {
    let (own, key) = (ca.certificate(), StoredKey::Pem(ca.key_pem()));
    goal(Source::Provided(StoredCa::provided(&own, std::slice::from_ref(&own), roots, key)))
}

fn step(state: &Rotation, goal: &Goal, is_published: bool, minute: u32) -> Rotation {
    let now = at(2030) + MINUTE * minute;
    let generate = |lifetime| StoredCa::generate("example.com/a", Some("a.b"), now, lifetime);
    state.advance(goal, is_published, now, generate).unwrap()
}

fn first(goal: &Goal) -> Rotation {
    step(&Rotation::default(), goal, false, 0)
}

fn id(state: &Rotation) -> String {
    state.signing.as_ref().unwrap().id.clone()
}

#[test]
fn the_first_ca_signs_at_once_and_its_certificates_verify() {
    let state = first(&managed());
    let ca = state.signing.clone().unwrap();
    let StoredKey::Pem(key) = &ca.key else { panic!("{ca:?}") };
    let authority = Authority::from_pem(&ca.certificates, key).unwrap();
    let leaf = testing::issue(&authority, &testing::request("a", &[], &[]), 1).unwrap();
    let bundle = Certificate::from_pem(&state.bundle(&managed())).unwrap();
    assert!(Certificate::from_pem(&leaf.pem).unwrap()[0].is_proven_by(&bundle[0]));
    assert_eq!((state.phase(), leaf.ca), (Phase::Steady, ca.id.clone()));
    assert!(!format!("{state:?}").contains("PRIVATE"));
}

#[test]
fn the_delay_counts_from_publication_and_the_old_ca_outlasts_its_certificates() {
    let goal = managed();
    let start = first(&goal);
    assert_eq!(step(&start, &goal, true, 350), start);
    let publishing = step(&start, &goal, true, 360);
    assert_eq!(step(&publishing, &goal, false, 400), publishing);
    let published = step(&publishing, &goal, true, 400);
    assert_eq!(id(&step(&published, &goal, true, 409)), id(&start));
    let retiring = step(&published, &goal, true, 410);
    assert_ne!(id(&retiring), id(&start));
    assert_eq!(retiring.bundle(&goal), publishing.bundle(&goal));
    let phases = [474, 475].map(|minute| step(&retiring, &goal, true, minute).phase());
    assert_eq!(phases, [Phase::Retiring, Phase::Steady]);
}

#[test]
fn a_bundle_that_never_spreads_holds_up_the_switch_only_while_certificates_are_whole() {
    let publishing = step(&first(&managed()), &managed(), false, 360);
    let phases = [659, 660].map(|minute| step(&publishing, &managed(), false, minute).phase());
    assert_eq!(phases, [Phase::Publishing, Phase::Retiring]);
}

#[test]
fn a_distrusted_ca_goes_at_once_and_stays_away() {
    let start = first(&managed());
    let distrusting = Goal { distrusted: vec![id(&start)], ..managed() };
    assert_eq!(start.bundle(&distrusting), "");
    let replaced = step(&start, &distrusting, false, 1);
    assert!(id(&replaced) != id(&start) && replaced.phase() == Phase::Steady);

    let mut goal = provided(&Ca::root("a"), &[]);
    let start = first(&goal);
    goal.distrusted.push(id(&start));
    assert_eq!(step(&step(&start, &goal, true, 1), &goal, true, 2).signing, None);
}

#[test]
fn a_swap_by_hand_overlaps_unless_the_root_stays_and_can_be_undone() {
    let root = Ca::root("root");
    let [a, b] = ["a", "b"].map(|name| provided(&root.child(name), &[root.certificate()]));
    let start = first(&a);
    assert_eq!(start.bundle(&a), root.certificate().to_pem());
    assert_ne!(id(&step(&start, &b, false, 1)), id(&start));

    let swapped = step(&start, &provided(&Ca::root("other"), &[]), true, 1);
    assert_eq!((swapped.phase(), id(&swapped)), (Phase::Publishing, id(&start)));
    assert_eq!(id(&step(&swapped, &goal(Source::Unavailable), true, 999)), id(&start));
    assert_eq!(step(&swapped, &a, true, 2), start);
}

#[test]
fn a_leaf_brings_the_links_that_only_ca_crt_holds() {
    let root = Ca::root("root");
    let middle = root.child("middle");
    let issuing = middle.child("issuing");
    let ca =
        first(&provided(&issuing, &[middle.certificate(), root.certificate()])).signing.unwrap();
    let authority = Authority::from_pem(&ca.certificates, &issuing.key_pem()).unwrap();
    let leaf = testing::issue(&authority, &testing::request("a", &[], &[]), 1).unwrap();
    let chain = Certificate::from_pem(&(leaf.pem + &ca.anchor)).unwrap();
    assert_eq!(chain.len(), 4);
    assert!(chain.windows(2).all(|pair| pair[0].is_proven_by(&pair[1])));
}

#[test]
fn a_ca_whose_chain_has_expired_is_not_taken_up() {
    let start = first(&provided(&Ca::root("a"), &[]));
    let mut expired = provided(&Ca::root("b"), &[]);
    let Source::Provided(ca) = &mut expired.source else { unreachable!() };
    ca.not_after = at(2029);
    assert_eq!(step(&start, &expired, true, 1), start);
}

#[test]
fn only_the_newest_hundred_deleted_signers_keep_their_cas() {
    let all = Vec::from_iter((0..102).map(|it| step(&Rotation::default(), &managed(), false, it)));
    let surplus = Vec::from_iter((0..102).filter(|it| is_surplus(&all[*it], all.iter())));
    assert_eq!(surplus, [0, 1]);
}

/// A client holds any bundle of the last `delay`, and must trust every certificate that is valid.
#[test]
fn through_commands_edits_and_outages_every_client_trusts_every_certificate() {
    let events = prop::collection::vec((1..15u32, 0..12u8), 150);
    seeded(40, events, |events| {
        let (mut goal, mut minute) = (managed(), 0);
        let mut state = first(&goal);
        let (mut bundles, mut issued) = (vec![(0, state.bundle(&goal))], Vec::new());
        for (minutes, event) in events {
            minute += minutes;
            match event {
                0 => goal.rotate = Some(id(&state)),
                1 => goal.longest = HOUR * (1 + minutes % 3),
                _ => {}
            }
            let is_published = bundles.last().unwrap().1 == state.bundle(&goal);
            state = step(&state, &goal, is_published, minute);
            // Otherwise the leader stops between storing the state and publishing it.
            if event < 9 {
                bundles.push((minute, state.bundle(&goal)));
            }
            let ca = state.signing.clone().unwrap();
            prop_assert!(ca.not_after > at(2030) + MINUTE * minute + goal.longest);
            issued.push((minute + goal.longest.as_secs() as u32 / 60, ca.anchor));
            issued.retain(|(expiry, _)| *expiry >= minute);
            let oldest = bundles.iter().rposition(|(at, _)| at + 10 <= minute).unwrap_or(0);
            for (_, bundle) in &bundles[oldest..] {
                prop_assert!(issued.iter().all(|(_, anchor)| bundle.contains(anchor)), "{minute}");
            }
        }
        Ok(())
    });
}

#[test]
fn long_signer_names_get_short_and_distinct_stems() {
    assert_eq!(file_stem("example.com/a"), "example.com_a");
    let [a, b] = ["a", "b"].map(|end| file_stem(&format!("example.com/{}{end}", "x".repeat(200))));
    assert!(a != b && a.len() <= MAX_STEM_BYTES);
}
