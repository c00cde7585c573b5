//! What the leader writes, and how large it gets.

use serde_json::json;

use super::*;
use crate::testing::q;

#[test]
fn an_inherited_ledger_is_left_alone_until_this_term_has_listed() {
    let mut team = Team::new(json!({"hard": {"pods": 9}}));
    team.store(&Pod::new("a", 0, 1));
    team.wait(1000);
    team.replica.set_leading(true);
    team.wait(1000);
    assert!(!team.replica.has_listed("team") && team.ledger().used["pods"] == q("1"));
    team.list();
    assert!(team.replica.has_listed("team") && team.ledger().used["pods"] == q("0"));
}

#[test]
fn an_edit_keeps_the_old_limits_in_force_until_the_new_ones_are_counted() {
    let mut team = Team::new(json!({"hard": {"pods": 0}}));
    let edited =
        QuotaSpec { generation: 2, ..quota_spec("team", &json!({"hard": {"secrets": 1}})) };
    team.replica.set_quota("team", Some(edited));
    team.wait(1000);
    assert_eq!(team.admitted("a", 0..1), 0);
    team.list();
    assert_eq!(team.admitted("a", 0..1), 1);
}

#[test]
fn a_quota_is_not_enforced_before_its_first_count_and_refuses_if_it_loses_its_ledger() {
    let mut team = Team::new(json!({"hard": {"pods": 9}}));
    team.replica.set_leading(false);
    team.select(["a"], &["team", "new"]);
    team.replica.set_quota("new", Some(quota_spec("new", &json!({"hard": {"pods": 0}}))));
    team.ledgers.insert("new".into(), Ledger::default());
    assert_eq!(team.admitted("a", 0..1), 1);

    team.ledgers.insert("team".into(), Ledger::default());
    let (decision, took) = team.call(Pod::new("a", 1, 1).create());
    assert!(
        matches!(&decision.answer, Answer::Refuse(it) if it.ends_with("has not been counted yet"))
            && took < 1000
    );
}

#[test]
fn a_count_is_written_at_once_only_if_it_frees_something_that_is_scarce() {
    for (hard, is_written_at_once) in [(5, true), (100, false)] {
        let mut team = Team::new(json!({"hard": {"pods": hard}}));
        let pod = Pod::new("a", 0, 1);
        assert!(team.admits(&pod));
        team.store(&pod);
        assert_eq!(team.ledger().reservations.len(), 1);
        team.show("pods", WatchEvent::Deleted(pod.object().key()));
        assert_eq!(team.ledger().reservations.is_empty(), is_written_at_once);
        team.wait(250);
        assert!(team.ledger().reservations.is_empty());
    }
}

#[test]
fn a_ledger_does_not_grow_with_its_namespaces_unless_the_first_release_must_read_it() {
    let mut team = Team::new(json!({"hard": {"pods": 9}}));
    team.select((0..MAX_NAMESPACES).map(|number| format!("{number:063}")), &["team"]);
    team.wait(1000);
    team.wait(1000);
    team.list();
    assert_eq!(team.ledger().members().count(), MAX_NAMESPACES);
    assert!(json!(team.ledger()).to_string().len() < 300);
    assert!(json!(team.ledger().member_list).to_string().len() < 1 << 20);

    team.select((1000..MAX_NAMESPACES).map(|number| format!("{number:063}")), &[]);
    team.replica.set_member_storage(MemberStorage::Inline);
    team.wait(1000);
    assert_eq!(json!(team.ledger())["members"].as_array().unwrap().len(), 1002);
    assert!(!team.ledger().uses_member_list());
}

#[test]
fn members_that_were_lost_come_back_all_together() {
    for loses_version_too in [false, true] {
        let mut team = Team::new(json!({"hard": {"pods": 1}}));
        team.select((0..100).map(|number| format!("wide-{number}")), &["team"]);
        team.wait(1000);
        team.store(&Pod::new("b", "full", 1));
        team.wait(1000);
        let ledger = team.ledgers.get_mut("team").unwrap();
        ledger.member_list = None;
        ledger.member_list_version.take_if(|_| loses_version_too);

        team.round("team", Vec::new());
        let (now, lists) = (team.now().instant, team.replica.take_effects().lists);
        lists
            .into_iter()
            .filter(|it| it.namespace != "b")
            .for_each(|it| team.replica.listed(it, now, Vec::new()));
        team.millis += 1000;
        assert_eq!(team.admitted("a", 0..1), 0);
        team.wait(1000);
        assert_eq!((team.ledger().members().count(), team.ledger().used["pods"]), (102, q("1")));
    }
}

#[test]
fn namespaces_that_leak_leave_space_for_others_and_the_ledger_fits_in_a_config_map() {
    let mut team =
        Team::new(json!({"hard": {"pods": "1M", "requests.cpu": "1M", "count/pods": "1M"}}));
    let namespaces = Vec::from_iter((0..8).map(|number| &*format!("{number:063}").leak()));
    team.select(&namespaces, &["team"]);
    team.wait(1000);
    for namespace in namespaces {
        let name = |number: usize| format!("{number:03}{}", "\\u0001".repeat(250));
        let leak = |number: &usize| {
            team.admits(&Pod::new(namespace, name(*number), 1).of(number.to_string().leak()))
        };
        assert!((1..100).contains(&(0..100).take_while(leak).count()));
    }
    assert_eq!(team.admitted("b", 0..10), 10);
    let ledger = team.ledger().clone().with_member_list(None);
    let stored = json!(ledger).to_string();
    let bound: usize = ledger.reservations.values().map(ledger::Reservation::bytes).sum();
    assert!(
        stored.len() < bound && bound < later_refusals::MAX_RESERVATION_BYTES,
        "{} and {bound}",
        stored.len()
    );
    assert_eq!(serde_json::from_str::<Ledger>(&stored).unwrap(), ledger);
}

#[test]
fn a_ledger_of_the_first_release_is_enforced_and_written_back_unchanged() {
    let stored = include_str!("../../../../../tests/released/ledger-1.json");
    let ledger: Ledger = serde_json::from_str(stored).unwrap();
    assert_eq!(json!(ledger), serde_json::from_str::<Value>(stored).unwrap());
    let mut team = Team::new(json!({"hard": {"pods": 3, "requests.cpu": 8}}));
    team.replica.set_leading(false);
    team.ledgers.insert("team".into(), ledger);
    let refusal = team.refusal(Pod::new("a", "new", 1).create());
    assert!(refusal.contains("used: pods=2, limited: pods=3, reserved: pods=1"), "{refusal}");
}
