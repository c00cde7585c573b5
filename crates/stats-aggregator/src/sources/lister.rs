//! Which policies and webhooks exist. Kinds are discovered, since they come and go with their CRDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use purser_controller::{Collection, Discovery, ServedKind, SpawnedInformer};
use purser_service::error_chain;
use purser_stats_core::{Engine, KnownPolicies, KyvernoSettings, PolicyKey, Source};
use serde_json::Value;

const ADMISSION: &str = "admissionregistration.k8s.io";
const KYVERNO: &str = "kyverno.io";
const KYVERNO_CEL: &str = "policies.kyverno.io";
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

type Entries = Vec<(PolicyKey, KyvernoSettings)>;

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

fn settings(spec: &Value) -> KyvernoSettings {
    let enforces =
        |action: &Value| action.as_str().is_some_and(|text| text.eq_ignore_ascii_case("enforce"));
    let any_enforces = |list: &Value, field: &str| items(list).any(|item| enforces(&item[field]));
    let failure_policy =
        spec["webhookConfiguration"]["failurePolicy"].as_str().or(spec["failurePolicy"].as_str());
    KyvernoSettings {
        ignores_errors: failure_policy == Some("Ignore"),
        may_enforce_unseen: any_enforces(&spec["validationFailureActionOverrides"], "action")
            || items(&spec["rules"]).any(|rule| {
                any_enforces(&rule["validate"]["failureActionOverrides"], "action")
                    || any_enforces(&rule["verifyImages"], "failureAction")
            }),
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
