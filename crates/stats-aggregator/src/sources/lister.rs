//! Which policies and webhooks exist.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use purser_stats_core::{Engine, KnownPolicies, PolicyKey, PolicySettings, Source};
use serde_json::Value;

use super::kinds::{KindWatcher, Projection};

const ADMISSION: &str = "admissionregistration.k8s.io";
const KYVERNO: &str = "kyverno.io";
const KYVERNO_CEL: &str = "policies.kyverno.io";
pub(super) const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

type Entries = Vec<(PolicyKey, PolicySettings)>;

pub(super) struct PolicyLister(KindWatcher<Entries>);

impl PolicyLister {
    pub(super) fn new(client: Client, cluster: Arc<str>, source: Source) -> Self {
        let groups: &[_] = match source {
            Source::ApiServer => &[ADMISSION],
            Source::KyvernoPush | Source::KyvernoScrape => &[KYVERNO, KYVERNO_CEL],
            Source::GatekeeperEvents => &[CONSTRAINTS],
            Source::Events | Source::Audit | Source::Reports => &[],
        };
        Self(KindWatcher::new(client, cluster, groups, projection))
    }

    /// All of them or an error, since whatever is missing will be retired.
    pub(super) async fn list_policies(&mut self) -> Result<KnownPolicies, String> {
        Ok(self.0.current().await?.iter().flat_map(|entries| entries.iter().cloned()).collect())
    }
}

fn projection(cluster: Arc<str>, group: &str, kind: &str) -> Option<Projection<Entries>> {
    let (engine, kind) = (engine_of(group, kind)?, kind.to_owned());
    Some(Box::new(move |object| entries(&cluster, engine, &kind, object)))
}

fn engine_of(group: &str, kind: &str) -> Option<Engine> {
    match (group, kind.strip_prefix("Namespaced").unwrap_or(kind)) {
        (ADMISSION, "ValidatingAdmissionPolicy") => Some(Engine::ApiServer),
        (ADMISSION, "MutatingAdmissionPolicy") => Some(Engine::ApiServerMutating),
        (ADMISSION, "ValidatingWebhookConfiguration") => Some(Engine::ValidatingWebhook),
        (ADMISSION, "MutatingWebhookConfiguration") => Some(Engine::MutatingWebhook),
        (KYVERNO, "ClusterPolicy" | "Policy") => Some(Engine::Kyverno),
        (KYVERNO_CEL, "ValidatingPolicy") => Some(Engine::KyvernoValidating),
        (KYVERNO_CEL, "MutatingPolicy") => Some(Engine::KyvernoMutating),
        (KYVERNO_CEL, "GeneratingPolicy") => Some(Engine::KyvernoGenerating),
        (KYVERNO_CEL, "ImageValidatingPolicy") => Some(Engine::KyvernoImageValidating),
        (CONSTRAINTS, _) => Some(Engine::Gatekeeper),
        _ => None,
    }
}

fn entries(cluster: &str, engine: Engine, kind: &str, object: &DynamicObject) -> Entries {
    if engine.is_webhook() {
        let names = items(&object.data["webhooks"]).filter_map(|webhook| webhook["name"].as_str());
        return names.map(|name| (engine.key(cluster, "", name), Default::default())).collect();
    }
    let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
    let qualifier = if engine == Engine::Gatekeeper { kind } else { namespace };
    vec![(engine.key(cluster, qualifier, &object.name_any()), settings(&object.data["spec"]))]
}

fn settings(spec: &Value) -> PolicySettings {
    let enforces =
        |action: &Value| action.as_str().is_some_and(|text| text.eq_ignore_ascii_case("enforce"));
    let rules = || items(&spec["rules"]);
    let overrides = rules().flat_map(|rule| items(&rule["validate"]["failureActionOverrides"]));
    let overrides = overrides.chain(items(&spec["validationFailureActionOverrides"]));
    let images = rules().flat_map(|rule| items(&rule["verifyImages"]));
    let unseen = overrides.map(|it| &it["action"]).chain(images.map(|it| &it["failureAction"]));
    let action =
        |own: &Value| enforces(if own.is_null() { &spec["validationFailureAction"] } else { own });
    let unseen = Vec::from_iter(unseen.map(action));
    let audit_rules = rules()
        .filter(|it| it["validate"].is_object() && !action(&it["validate"]["failureAction"]));
    let failure_policy =
        spec["webhookConfiguration"]["failurePolicy"].as_str().or(spec["failurePolicy"].as_str());
    PolicySettings {
        ignores_errors: failure_policy == Some("Ignore"),
        may_enforce_unseen: unseen.contains(&true),
        may_audit_unseen: unseen.contains(&false),
        audit_rules: audit_rules.filter_map(|it| Some(it["name"].as_str()?.into())).collect(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_audits_by_its_own_action_or_else_by_its_policys() {
        let rule = |name, action| json!({"name": name, "validate": {"failureAction": action}});
        let rules =
            [rule("hard", Some("Enforce")), rule("soft", Some("Audit")), rule("plain", None)];
        for (action, audit_rules) in [(None, &["plain", "soft"][..]), (Some("Enforce"), &["soft"])]
        {
            let found = settings(&json!({"validationFailureAction": action, "rules": rules}));
            assert_eq!(
                (Vec::from_iter(found.audit_rules).join(" "), found.may_audit_unseen),
                (audit_rules.join(" "), false)
            );
        }
        assert!(
            settings(&json!({"validationFailureActionOverrides": [{"action": "Audit"}]}))
                .may_audit_unseen
        );
    }

    #[test]
    fn settings_are_found_wherever_a_policy_may_put_them() {
        let read = |spec| {
            let found = settings(&spec);
            (found.ignores_errors, found.may_enforce_unseen)
        };
        let overrides = json!([{"action": "Audit"}, {"action": "enforce"}]);
        assert_eq!(read(json!({"rules": "not a list"})), (false, false));
        assert_eq!(read(json!({"failurePolicy": "Ignore"})), (true, false));
        let newer_wins =
            json!({"failurePolicy": "Ignore", "webhookConfiguration": {"failurePolicy": "Fail"}});
        assert_eq!(read(newer_wins), (false, false));
        assert_eq!(read(json!({"validationFailureActionOverrides": overrides})), (false, true));
        assert_eq!(
            read(json!({"rules": [{"validate": {"failureActionOverrides": overrides}}]})),
            (false, true)
        );
        assert_eq!(
            read(json!({"rules": [{"verifyImages": [{"failureAction": "Enforce"}]}]})),
            (false, true)
        );
    }
}
