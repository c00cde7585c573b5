//! Which policies and webhooks exist. Kinds are discovered, since they come and go with their CRDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use purser_controller::{Collection, Discovery, ServedKind, SpawnedInformer};
use purser_service::error_chain;
use purser_stats_core::{Engine, KnownPolicies, PolicyKey, PolicySettings, Source};
use serde_json::Value;

const ADMISSION: &str = "admissionregistration.k8s.io";
const KYVERNO: &str = "kyverno.io";
const KYVERNO_CEL: &str = "policies.kyverno.io";
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

type Entries = Vec<(PolicyKey, PolicySettings)>;

pub(super) struct PolicyLister {
    discovery: Arc<Discovery>,
    cluster: Arc<str>,
    groups: &'static [&'static str],
    /// The informers, by the path of their kind.
    informers: BTreeMap<String, SpawnedInformer<Entries>>,
}

impl PolicyLister {
    pub(super) fn new(client: Client, cluster: Arc<str>, source: Source) -> Self {
        let groups: &[_] = match source {
            Source::ApiServer => &[ADMISSION],
            Source::KyvernoPush | Source::KyvernoScrape => &[KYVERNO, KYVERNO_CEL],
            Source::GatekeeperEvents => &[CONSTRAINTS],
        };
        Self { discovery: Discovery::new(client), cluster, groups, informers: BTreeMap::new() }
    }

    /// All of them or an error, since whatever is missing will be retired.
    pub(super) async fn list_policies(&mut self) -> Result<KnownPolicies, String> {
        let kinds = self.discover().await.map_err(|error| error_chain(&error))?;
        let mut before = std::mem::take(&mut self.informers);
        for (kind, engine) in kinds {
            let informer = before.remove(&kind.path(None));
            self.informers
                .insert(kind.path(None), informer.unwrap_or_else(|| self.watch(kind, engine)));
        }
        let mut known = KnownPolicies::new();
        for informer in self.informers.values() {
            known.extend(
                informer.current().await?.iter().flat_map(|entries| entries.iter().cloned()),
            );
        }
        Ok(known)
    }

    /// The kinds that hold policies, each in the most preferred version that has it.
    async fn discover(&self) -> kube::Result<Vec<(ServedKind, Engine)>> {
        let mut kinds = BTreeMap::new();
        for group in self.groups {
            let served = self.discovery.covering(group).await?;
            served.require_complete(group)?;
            for kind in served.kinds(group) {
                if let Some(engine) = engine_of(group, &kind.kind) {
                    kinds
                        .entry((group, kind.kind.clone()))
                        .or_insert_with(|| (kind.clone(), engine));
                }
            }
        }
        Ok(kinds.into_values().collect())
    }

    fn watch(&self, kind: ServedKind, engine: Engine) -> SpawnedInformer<Entries> {
        let (all, cluster) = (
            Collection::at(&self.discovery.client, kind.path(None)).optional(),
            self.cluster.clone(),
        );
        SpawnedInformer::start(all.json(), move |object, _| {
            Some(entries(&cluster, engine, &kind.kind, &object))
        })
    }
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
