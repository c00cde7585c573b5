//! One call across several quotas, and beside the checks that come later.

use serde_json::json;

use super::*;
use crate::ObjectKey;
use crate::testing::q;

fn findings(decision: &Decision) -> Vec<(&str, &Finding)> {
    decision.findings.iter().map(|(quota, finding)| (&**quota, finding)).collect()
}

#[test]
fn a_refusal_names_one_quota_and_leaves_nothing_in_the_others() {
    let mut team = Team::new(json!({"hard": {"cpu": 100}}));
    team.select(["a"], &["team", "tight"]);
    team.add_quota("tight", &json!({"hard": {"cpu": 1}}));
    let writes = team.writes;
    let (decision, _) = team.call(Pod::new("a", "large", 2).create());
    assert!(
        matches!(&decision.answer, Answer::Refuse(it) if it.starts_with("exceeded quota: tight,"))
    );
    assert!(matches!(
        *findings(&decision),
        [("team", Finding::Skipped("other-quota")), ("tight", Finding::Refused(_))]
    ));
    assert_eq!(team.writes, writes, "the quota that looks full is asked first");

    let (decision, _) = team.call(Pod::new("a", "small", 1).create());
    assert_eq!(findings(&decision), [("team", &Finding::Within), ("tight", &Finding::Within)]);
    assert_eq!(team.writes, writes + 2);
}

#[test]
fn a_quota_that_cannot_be_checked_fails_the_call_only_if_it_denies() {
    for (enforcement, is_admitted) in [("Deny", false), ("Warn", true)] {
        let mut team = Team::new(json!({"hard": {"cpu": 100}}));
        team.select(["a"], &["team", "broken"]);
        team.add_quota("broken", &json!({"hard": {"cpu": 100}, "enforcement": enforcement}));
        let (mut call, mut outcomes) = (team.begin(Pod::new("a", "new", 1).create()), Vec::new());
        let decision = loop {
            let ledger_of = |quota: &str| Arc::new(team.ledgers[quota].clone());
            let actions =
                match call.advance(outcomes, team.replica.view(), &ledger_of, team.now().instant) {
                    CallStep::Do(actions) => actions,
                    CallStep::Done(decision) => break decision,
                };
            let perform = |action| match action {
                Action::Submit(quota, _) if &*quota == "broken" => {
                    Outcome::Submitted(quota, Err("down".into()))
                }
                action => team.perform(action, "a"),
            };
            outcomes = actions.into_iter().map(perform).collect();
        };
        let words = "cannot check quota broken: down".to_owned();
        assert_eq!(
            decision.answer,
            if is_admitted { Answer::Admit(vec![words]) } else { Answer::Fail(words) }
        );
        assert_eq!(team.ledger().reservations.len(), usize::from(is_admitted));
    }
}

#[test]
fn what_its_own_resource_quota_refuses_is_refused_in_its_words_and_holds_nothing() {
    let mut team = Team::new(json!({"hard": {"cpu": 100}}));
    let key = ObjectKey::new("a", "q");
    team.replica.set_resource_quota(&key, Some(resource_quota(4, 3)));
    team.resource_quotas = vec![resource_quota(4, 3)];
    assert_eq!(
        team.refusal(Pod::new("a", "new", 2).create()),
        "exceeded quota: q, requested: requests.cpu=2, used: requests.cpu=3, limited: requests.cpu=4"
    );
    assert!(team.ledger().reservations.is_empty());

    // The cache alone refuses nothing.
    team.resource_quotas = vec![resource_quota(4, 0)];
    assert!(team.admits(&Pod::new("a", "new", 2)));
}

#[test]
fn a_batch_reserves_no_more_than_its_resource_quota_takes() {
    let mut team = Team::new(json!({"hard": {"cpu": 100}}));
    team.replica.set_resource_quota(&ObjectKey::new("a", "q"), Some(resource_quota(3, 0)));
    let mut calls = Vec::from_iter((0..8).map(|name| team.begin(Pod::new("a", name, 1).create())));
    calls.retain_mut(|call| team.advance(call, "a").is_none());
    assert_eq!(team.ledger().reserved("cpu"), q("3"));

    team.replica.set_resource_quota(&ObjectKey::new("a", "q"), Some(resource_quota(3, 3)));
    team.resource_quotas = vec![resource_quota(3, 3)];
    for call in &mut calls {
        assert!(
            matches!(team.advance(call, "a").unwrap().answer, Answer::Refuse(it) if it.contains("quota: q,"))
        );
    }
}

#[test]
fn a_quota_that_warns_leaves_a_later_refusal_to_its_owner_and_holds_nothing() {
    let mut team = Team::new(json!({"hard": {"cpu": 100}, "enforcement": "Warn"}));
    team.replica.set_resource_quota(&ObjectKey::new("a", "q"), Some(resource_quota(0, 0)));
    team.resource_quotas = vec![resource_quota(0, 0)];
    assert!(team.admits(&Pod::new("a", "new", 1)) && team.ledger().reservations.is_empty());
}

#[test]
fn creating_what_exists_holds_nothing() {
    let mut team = Team::new(json!({"hard": {"pods": 100}}));
    team.store(&Pod::new("a", "web", 1));
    let (again, writes) = (Pod { uid: "new".into(), ..Pod::new("a", "web", 1) }, team.writes);
    assert_eq!(
        team.call(again.create()).0.answer,
        Answer::AlreadyExists(r#"pods "web" already exists"#.into())
    );
    assert_eq!(team.writes, writes);

    // Two applies of a new object both succeed, the second as an update.
    let applied =
        again.json().replacen(r#""uid""#, r#""managedFields": [{"operation": "Apply"}], "uid""#, 1);
    assert_eq!(
        team.call(request("apply", "pods", "a", &applied, None).unwrap()).0.answer,
        Answer::Admit(Vec::new())
    );

    // The watch alone refuses nothing.
    team.pods.clear();
    assert!(team.admits(&again));
}
