//! The objects that violate a policy now, as policy reports and Gatekeeper's constraints list them.

use std::collections::BTreeMap;
use std::sync::Arc;

use purser_stats_model::{MAX_LABEL_BYTES, MAX_MESSAGE_BYTES, MAX_WORKLOAD_BYTES, shortened};
use serde_json::Value;

use super::ViolationFilter;
use crate::{Engine, PolicyKey};

/// The rest of a report's are only counted.
const MAX_LISTED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StandingViolation {
    pub namespace: String,
    /// `Kind/name`.
    pub object: String,
    pub message: Arc<str>,
}

/// What one report or constraint says, by policy.
#[derive(Debug, Default, PartialEq)]
pub struct Report(BTreeMap<PolicyKey, Standing>);

#[derive(Debug, Default, PartialEq)]
struct Standing {
    listed: Vec<Arc<StandingViolation>>,
    /// Gatekeeper counts them all, and lists the first few.
    unlisted: u64,
}

/// All reports together.
#[derive(Debug, Default)]
pub struct StandingIndex {
    policies: BTreeMap<PolicyKey, Standing>,
}

impl Report {
    /// Reads a PolicyReport or an OpenReports Report, or their cluster kinds. One that is in a
    /// `namespace` speaks only of that.
    pub fn of_results(cluster: &str, namespace: Option<&str>, report: &Value) -> Self {
        let (mut policies, mut room) = (BTreeMap::<_, Standing>::new(), MAX_LISTED);
        for result in items(&report["results"]) {
            if !["fail", "warn"].contains(&text(&result["result"])) {
                continue;
            }
            let source = result["source"].as_str().unwrap_or(text(&report["source"]));
            let key = PolicyKey {
                name: shortened(text(&result["policy"]), MAX_MESSAGE_BYTES).into(),
                engine: engine(&shortened(source, MAX_LABEL_BYTES)).into(),
                cluster: cluster.into(),
            };
            let message = result["message"].as_str().unwrap_or(text(&result["description"]));
            let own = items(&result["resources"]);
            let objects = if own.is_empty() { std::slice::from_ref(&report["scope"]) } else { own };
            let (listed, rest) = objects.split_at(room.min(objects.len()));
            let (standing, message) = (policies.entry(key).or_default(), cut(message));
            standing
                .listed
                .extend(listed.iter().map(|it| violation(it, namespace, message.clone())));
            standing.unlisted += rest.len() as u64;
            room -= listed.len();
        }
        Self(policies)
    }

    /// Says nothing until Gatekeeper has audited the constraint.
    pub fn of_constraint(cluster: &str, kind: &str, name: &str, status: &Value) -> Self {
        let listed = Vec::from_iter(
            items(&status["violations"])
                .iter()
                .map(|it| violation(it, None, cut(text(&it["message"])))),
        );
        let unlisted =
            status["totalViolations"].as_u64().unwrap_or(0).saturating_sub(listed.len() as u64);
        let entry = (Engine::Gatekeeper.key(cluster, kind, name), Standing { listed, unlisted });
        Self(status["auditTimestamp"].is_string().then_some(entry).into_iter().collect())
    }
}

impl StandingIndex {
    pub fn new<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Self {
        let mut policies = BTreeMap::<_, Standing>::new();
        for (key, Standing { listed, unlisted }) in reports.into_iter().flat_map(|it| &it.0) {
            let sum = policies.entry(key.clone()).or_default();
            sum.listed.extend(listed.iter().cloned());
            sum.unlisted = sum.unlisted.saturating_add(*unlisted);
        }
        // An engine may write each result in both kinds of report.
        for Standing { listed, .. } in policies.values_mut() {
            listed.sort_unstable();
            listed.dedup();
        }
        Self { policies }
    }

    /// How many violations a policy has; `None` if nothing speaks of it.
    pub fn total(&self, policy: &PolicyKey) -> Option<u64> {
        self.policies.get(policy).map(|it| it.unlisted.saturating_add(it.listed.len() as u64))
    }

    pub fn policies(&self) -> impl Iterator<Item = &PolicyKey> {
        self.policies.keys()
    }

    /// Those that are listed and match, in order.
    pub fn find<'a>(
        &'a self,
        filter: &'a ViolationFilter,
    ) -> impl Iterator<Item = (&'a PolicyKey, &'a StandingViolation)> {
        let all =
            self.of(filter).flat_map(|(key, it)| it.listed.iter().map(move |it| (key, &**it)));
        all.filter(|(_, it)| filter.matches_object(&it.namespace, &it.object))
    }

    /// How many more the matching policies have, of which nothing is known.
    pub fn unlisted(&self, filter: &ViolationFilter) -> u64 {
        self.of(filter).fold(0, |sum, (_, it)| sum.saturating_add(it.unlisted))
    }

    fn of<'a>(
        &'a self,
        filter: &'a ViolationFilter,
    ) -> impl Iterator<Item = (&'a PolicyKey, &'a Standing)> {
        self.policies.iter().filter(|(key, _)| filter.matches_policy(key.names()))
    }
}

/// The engine whose figures a report's `source` has.
fn engine(source: &str) -> String {
    let known = match source.replace("Namespaced", "").as_str() {
        "KyvernoValidatingPolicy" => Engine::KyvernoValidating,
        "KyvernoImageValidatingPolicy" => Engine::KyvernoImageValidating,
        "KyvernoMutatingPolicy" => Engine::KyvernoMutating,
        "KyvernoGeneratingPolicy" => Engine::KyvernoGenerating,
        "ValidatingAdmissionPolicy" => Engine::ApiServer,
        "MutatingAdmissionPolicy" => Engine::ApiServerMutating,
        _ => return source.to_lowercase(),
    };
    known.name().into()
}

fn cut(message: &str) -> Arc<str> {
    shortened(message, MAX_MESSAGE_BYTES).into()
}

fn violation(object: &Value, within: Option<&str>, message: Arc<str>) -> Arc<StandingViolation> {
    let [namespace, kind, name] = ["namespace", "kind", "name"].map(|it| text(&object[it]));
    let object = if name.is_empty() { String::new() } else { format!("{kind}/{name}") };
    let [namespace, object] =
        [within.unwrap_or(namespace), &object].map(|it| shortened(it, MAX_WORKLOAD_BYTES));
    StandingViolation { namespace, object, message }.into()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
