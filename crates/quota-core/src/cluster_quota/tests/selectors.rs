use std::collections::BTreeSet;

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use super::*;
use crate::cluster_quota::selection::Selection;
use crate::testing::seeded;

const KEYS: [&str; 3] = ["team", "stage", "site"];
const VALUES: [&str; 3] = ["a", "b", "c"];

fn parse(selector: Value) -> Selector {
    serde_json::from_value(selector).unwrap()
}

fn selector() -> impl Strategy<Value = Selector> {
    let operators = select(&["In", "In", "NotIn", "Exists", "DoesNotExist"]);
    let expression = (select(&KEYS), operators, subsequence(&VALUES, 1..3)).prop_map(|(key, operator, values)| {
        json!({"key": key, "operator": operator, "values": if operator.ends_with("In") { values } else { Vec::new() }})
    });
    (btree_map(select(&KEYS), select(&VALUES), 0..2), vec(expression, 0..3)).prop_map(
        |(labels, expressions)| {
            parse(json!({"matchLabels": labels, "matchExpressions": expressions}))
        },
    )
}

/// Each key is absent, has one of the values, or has one that no selector names.
fn all_labels() -> Vec<Labels> {
    let choices = [None, Some("a"), Some("b"), Some("c"), Some("other")];
    let labels = |number: usize| {
        let value =
            |(key, place): (&str, usize)| Some((key.into(), choices[number / place % 5]?.into()));
        KEYS.into_iter().zip([1, 5, 25]).filter_map(value).collect()
    };
    (0..125).map(labels).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn regions_cover_each_namespace_once_and_as_strictly_as_its_quotas(
        quotas in vec((selector(), select(&[Enforcement::Deny, Enforcement::Warn])), 0..7),
    ) {
        let regions = partition(&Vec::from_iter(quotas.iter().map(|it| (&it.0, it.1))), 1000).unwrap();
        for labels in all_labels() {
            let strictest = quotas.iter().filter(|it| it.0.matches(&labels)).map(|it| it.1).min();
            let covering = regions.iter().filter(|it| it.selector.matches(&labels)).map(|it| it.enforcement);
            prop_assert_eq!(Vec::from_iter(covering), Vec::from_iter(strictest));
        }
    }

    #[test]
    fn matching_only_what_changed_gives_what_matching_everything_does(
        changes in vec((0..3u8, option::of(selector()), 0..4u8, option::of(select(all_labels()))), 1..20),
    ) {
        let (mut selection, mut quotas, mut namespaces) = (Selection::default(), BTreeMap::new(), BTreeMap::new());
        for (quota, selector, namespace, labels) in changes {
            let (quota, namespace) = (quota.to_string(), namespace.to_string());
            selection.set_quota(&quota, selector.as_ref());
            selection.set_namespace(&namespace, labels.clone().map(|labels| Namespace { labels, terminating: false }.into()));
            quotas.insert(quota, selector);
            namespaces.insert(namespace, labels);
            for (quota, selector) in &quotas {
                for (namespace, labels) in &namespaces {
                    let matches = selector.as_ref().zip(labels.as_ref()).is_some_and(|(it, labels)| it.matches(labels));
                    prop_assert_eq!(selection.namespaces_of(quota).contains(&**namespace), matches);
                    prop_assert_eq!(selection.quotas_of(namespace).contains(&**quota), matches);
                }
            }
        }
    }
}

#[test]
fn a_thousand_teams_take_one_region_unless_each_has_a_key_of_its_own() {
    let regions = |selector: &dyn Fn(String) -> Value| {
        let selectors = Vec::from_iter(
            (0..1000).map(|it| parse(json!({"matchLabels": selector(format!("t{it}"))}))),
        );
        partition(&Vec::from_iter(selectors.iter().map(|it| (it, Enforcement::Deny))), 32)
            .map(|it| it.len())
    };
    assert_eq!(regions(&|team| json!({"team": team})), Some(1));
    assert_eq!(regions(&|team| json!({"stage": VALUES[team.len() % 3], "team": team})), Some(3));
    assert_eq!(regions(&|team| json!({team: "yes"})), None);
}

#[test]
fn a_selector_matches_as_kubernetes_does_and_an_empty_one_must_be_meant() {
    let matches = |operator: &str, label: Option<&str>| {
        let selector = parse(
            json!({"matchExpressions": [{"key": "team", "operator": operator, "values": ["a"]}]}),
        );
        selector.matches(&label.map(|it| ("team".into(), it.into())).into_iter().collect())
    };
    let outcomes = ["In", "NotIn", "Exists", "DoesNotExist"].map(|operator| {
        [Some("a"), Some("b"), None].map(|label| u8::from(matches(operator, label)))
    });
    assert_eq!(outcomes, [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1]]);

    let selects = |spec| serde_json::from_value::<Spec>(spec).unwrap().selector().is_some();
    assert!(!selects(json!({"namespaceSelector": {}})) && selects(json!({"allNamespaces": true})));
}

#[test]
fn a_name_cannot_reach_other_kinds() {
    let hard = json!({"count/*": 1, "count/pods/exec": 1, "count/": 1, "count/jobs.batch": 1});
    let kinds = limits(&json!({"hard": hard})).kinds();
    assert_eq!(BTreeSet::from_iter(kinds.keys().map(Kind::as_str)), ["jobs.batch"].into());
}
