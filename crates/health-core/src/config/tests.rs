use serde_json::json;

use super::*;

const POLICIES: &str = "\
kinds:
  - apiVersion: policies.kyverno.io/v1
    kind: ValidatingPolicy
    matchLabels: {tier: 1, app.kubernetes.io/name: web}
    conditions: .status.conditionStatus.conditions
    up: {WebhookConfigured: True, Stalled: \"False\"}
operators:
  up: available
  deployments:
    - namespace: ingress
";

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text)
}

#[test]
fn a_kind_is_added_to_nodes_with_its_own_path_and_rule() {
    let config = parse(POLICIES).unwrap();
    let [node, policy] = &config.kinds[..] else { panic!("{config:?}") };
    assert_eq!(node.kind, "Node");
    assert_eq!(policy.selection.labels.as_deref(), Some("app.kubernetes.io/name=web,tier=1"));
    let conditions = json!([{"type": "WebhookConfigured", "status": "True"}]);
    let object = json!({"spec": {}, "status": {"conditionStatus": {"conditions": conditions}}});
    assert_eq!(policy.judge(&object).verdict, crate::Verdict::Up);
    assert_eq!(config.operator_up, UpRule::Available);
    assert_eq!(config.deployments.unwrap()[0].namespace.as_deref(), Some("ingress"));
}

#[test]
fn nodes_can_be_redefined_or_left_out() {
    assert_eq!(parse("nodes: false").unwrap().kinds, []);
    let kinds = parse("kinds: [{apiVersion: v1, kind: Node, up: {Fit: true}}]").unwrap().kinds;
    assert_eq!(kinds.iter().flat_map(|rule| rule.up.keys()).collect::<Vec<_>>(), ["Fit"]);
}

#[test]
fn files_read_however_they_were_saved() {
    for empty in ["", "# nothing yet\n", "---\n", "kinds:\noperators:\n"] {
        assert_eq!(parse(empty), Ok(Config::default()), "{empty:?}");
    }
    let windows = format!("\u{feff}{}\r\n", POLICIES.replace('\n', "\r\n"));
    assert_eq!(parse(&windows), parse(POLICIES));
}

#[test]
fn a_mistake_names_its_line() {
    let twice = "  - {apiVersion: policies.kyverno.io/v2, kind: ValidatingPolicy}\noperators:";
    for (right, wrong, line, says) in [
        ("kyverno.io/v1", "kyverno.io", 2, "apiVersion must"),
        ("kind: ValidatingPolicy", "kind: validatingpolicies", 3, "kind must"),
        ("tier: 1", "tier: a b", 4, "matchLabels must"),
        ("conditions: .", "condition: .", 5, "unknown field `condition`"),
        ("Status.conditions", "Status.conditions[*]", 5, "must be a path"),
        ("True", "Yes", 6, "True or False"),
        ("operators:", twice, 7, "listed twice"),
        ("up: available", "up: ready", 8, "available-not-degraded"),
        ("ingress", "a,b", 10, "namespace must"),
        ("  up: available", "\tup: available", 8, "tab"),
    ] {
        let error = parse(&POLICIES.replace(right, wrong)).unwrap_err();
        assert!(error.line == line && error.problem.contains(says), "{wrong}: {error}");
    }
}

#[test]
fn a_list_holds_100_entries() {
    for (list, entry) in [
        ("kinds:", "- {apiVersion: v1, kind: K#}"),
        ("operators:\n  deployments:", "- namespace: n#"),
    ] {
        let with = |count: usize| {
            let entries =
                (0..count).map(|number| format!("\n  {}", entry.replace('#', &number.to_string())));
            parse(&format!("{list}{}", entries.collect::<String>()))
        };
        assert!(with(100).is_ok());
        assert_eq!(with(101).unwrap_err().problem, "a list holds at most 100 entries");
    }
}
