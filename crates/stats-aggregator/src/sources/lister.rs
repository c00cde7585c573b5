//! Which policies and webhooks exist. Kinds are discovered, since they come and go with their CRDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::error::DiscoveryError;
use kube::{Api, Client, ResourceExt};
use purser_controller::Tolerant;
use purser_service::error_chain;
use purser_stats_core::{Engine, KnownPolicies, KyvernoSettings, PolicyKey, Source};
use serde_json::Value;

use super::follower::Follower;

const ADMISSION: &str = "admissionregistration.k8s.io";
const KYVERNO: &str = "kyverno.io";
const KYVERNO_CEL: &str = "policies.kyverno.io";
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

type Entries = Vec<(PolicyKey, KyvernoSettings)>;

pub(super) struct PolicyLister {
    client: Client,
    cluster: Arc<str>,
    groups: &'static [&'static str],
    /// By API version and kind.
    followers: BTreeMap<(String, String), Follower<Entries>>,
}

impl PolicyLister {
    pub(super) fn new(client: Client, cluster: Arc<str>, source: Source) -> Self {
        let groups: &[_] = match source {
            Source::ApiServer => &[ADMISSION],
            Source::KyvernoPush | Source::KyvernoScrape => &[KYVERNO, KYVERNO_CEL],
            Source::GatekeeperEvents => &[CONSTRAINTS],
        };
        Self { client, cluster, groups, followers: BTreeMap::new() }
    }

    /// All of them or an error, since whatever is missing will be retired.
    pub(super) async fn list_policies(&mut self) -> Result<KnownPolicies, String> {
        let kinds = self.discover().await.map_err(|error| error_chain(&error))?;
        let mut before = std::mem::take(&mut self.followers);
        for (kind, engine) in kinds {
            let name = (kind.api_version.clone(), kind.kind.clone());
            let follower = before.remove(&name).unwrap_or_else(|| self.follow(kind, engine));
            self.followers.insert(name, follower);
        }
        let mut known = KnownPolicies::new();
        for follower in self.followers.values() {
            known.extend(
                follower.current().await?.iter().flat_map(|entries| entries.iter().cloned()),
            );
        }
        Ok(known)
    }

    async fn discover(&self) -> kube::Result<Vec<(ApiResource, Engine)>> {
        let mut kinds = Vec::new();
        for group in self.groups {
            match kube::discovery::group(&self.client, group).await {
                Ok(found) => kinds.extend(found.resources_by_stability().into_iter().filter_map(
                    |(kind, _)| engine_of(group, &kind.kind).map(|engine| (kind, engine)),
                )),
                Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(kinds)
    }

    fn follow(&self, kind: ApiResource, engine: Engine) -> Follower<Entries> {
        let (api, cluster) = (Api::all_with(self.client.clone(), &kind), self.cluster.clone());
        Follower::start(api, ListParams::default(), move |object: Tolerant<DynamicObject>| {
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
