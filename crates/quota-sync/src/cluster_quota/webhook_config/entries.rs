//! The entries of the webhook configuration. Every default is written out, so that what the API
//! server stores compares equal to what we would write. They trust no certificate yet.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, ValidatingWebhook, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use purser_quota_core::Kind;
use purser_quota_core::cluster_quota::{Enforcement, Limits, Selector, stable_hash};

use super::rules::{UpdateRule, condition, update_rules};
use crate::cluster_quota::admission::Route;
use crate::cluster_quota::flags::Address;
use crate::cluster_quota::resources::GROUP;

pub(super) type Entry = ValidatingWebhook;

/// The end of each entry's name, which the API server quotes in its errors.
pub(crate) const ENTRY_SUFFIX: &str = ".clusterquota.purser.dev";
pub(super) const PROBE_MANAGER: &str = "quota-sync-probe";
pub(super) const PROBE_NAME: &str = "probe.purser.dev";
/// All entries share one object. This is two thirds of etcd's default limit.
pub(super) const MAX_BYTES: usize = 1 << 20;
/// Each entry carries three certificates.
const BUNDLE_BYTES: usize = 2400;
const TIMEOUT_SECONDS: i32 = 15;

/// Requests that the API server can be told to send.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trigger {
    Create(Kind),
    Update(UpdateRule),
}

/// The requests that can raise a quota's usage.
pub(super) fn triggers(limits: &Limits) -> Vec<Trigger> {
    let kinds = limits.kinds();
    let updates = kinds.iter().flat_map(|(kind, triggers)| update_rules(kind, *triggers));
    kinds.keys().cloned().map(Trigger::Create).chain(updates.map(Trigger::Update)).collect()
}

/// One entry for the creates and one for the updates, as conditions cost the API server time at each
/// call. Their names are `create.NAME.clusterquota.purser.dev` and likewise.
pub(super) fn reviewing(
    name: &str,
    triggers: &[Trigger],
    selector: &Selector,
    enforcement: Enforcement,
    config: &WebhookClientConfig,
) -> Vec<Entry> {
    let (mut creates, mut updates) = (Vec::new(), Vec::new());
    for trigger in triggers {
        match trigger {
            Trigger::Create(kind) => {
                creates.push(rule("CREATE", kind.group(), kind.resource(), "Namespaced"))
            }
            Trigger::Update(update) => updates.push(update.clone()),
        }
    }
    let [create_name, update_name] = names(name);
    // A budget that is only being tried must never be in the way.
    let policy = if enforcement == Enforcement::Warn { "Ignore" } else { "Fail" };
    let base = Entry {
        failure_policy: Some(policy.into()),
        ..entry(create_name, config.clone(), selector)
    };
    let mut update_rules = Vec::from_iter(
        updates.iter().map(|it| rule("UPDATE", &it.group, it.resource, "Namespaced")),
    );
    update_rules.dedup();
    let update = (!updates.is_empty()).then(|| Entry {
        name: update_name,
        rules: Some(update_rules),
        match_conditions: only_if("can-raise-usage", condition(&updates)),
        ..base.clone()
    });
    (!creates.is_empty())
        .then_some(Entry { rules: Some(creates), ..base })
        .into_iter()
        .chain(update)
        .collect()
}

/// The names that [`reviewing`] gives its entries.
pub(super) fn names(name: &str) -> [String; 2] {
    ["create", "update"].map(|operation| format!("{operation}.{name}{ENTRY_SUFFIX}"))
}

/// An entry of the mutating configuration, less its `reinvocationPolicy`.
pub(super) fn gating(number: usize, selector: &Selector, address: &Address) -> Entry {
    Entry {
        rules: Some(vec![rule("CREATE", "", "pods", "Namespaced")]),
        failure_policy: Some("Ignore".into()),
        timeout_seconds: Some(1),
        ..entry(
            format!("gate.{number}{ENTRY_SUFFIX}"),
            client_config(address, &Route::Gate),
            selector,
        )
    }
}

/// Catches our own dry run alone. Its path names the entries beside it, so an answer shows that
/// the API server has loaded them and can reach us. It needs no right to create a tenant's objects.
pub(super) fn probe(beside: &[Entry], address: &Address, exempt: &[String]) -> Entry {
    let plain = client_config(address, &Route::Probe(String::new()));
    let digest = stable_hash(serde_json::to_string(&(beside, plain)).unwrap_or_default());
    let is_ours =
        format!("request.dryRun && request.options.?fieldManager.orValue('') == '{PROBE_MANAGER}'");
    Entry {
        rules: Some(vec![rule("UPDATE", GROUP, "clusterquotas/status", "Cluster")]),
        match_conditions: only_if("is-the-probe", is_ours),
        timeout_seconds: Some(5),
        ..entry(
            PROBE_NAME.into(),
            client_config(address, &Route::Probe(digest)),
            &Selector::default().except(exempt),
        )
    }
}

pub(super) fn trusting(mut entries: Vec<Entry>, bundle: Option<&str>) -> Vec<Entry> {
    for entry in &mut entries {
        entry.client_config.ca_bundle = bundle.map(|pem| ByteString(pem.into()));
    }
    entries
}

/// The space that they take once they trust the certificates.
pub(super) fn bytes(entries: &[Entry]) -> usize {
    serde_json::to_vec(entries).unwrap_or_default().len() + entries.len() * BUNDLE_BYTES
}

pub(super) fn fails_closed(entry: &Entry) -> bool {
    entry.failure_policy.as_deref() == Some("Fail")
}

/// The names under which the API server calls these entries.
pub(super) fn hosts(entries: &[Entry]) -> BTreeSet<String> {
    entries.iter().filter_map(|entry| Some(target(entry)?.0.host())).collect()
}

pub(super) fn leads_to(entry: &Entry, address: &Address) -> bool {
    target(entry).is_some_and(|(_, route)| {
        let (ours, theirs) = (client_config(address, &route), &entry.client_config);
        (&ours.url, &ours.service) == (&theirs.url, &theirs.service)
    })
}

/// The inverse of [`client_config`].
pub(super) fn target(entry: &Entry) -> Option<(Address, Route)> {
    let WebhookClientConfig { url, service, .. } = &entry.client_config;
    if let Some(ServiceReference { namespace, name, path, port }) = service.clone() {
        return Some((
            Address::Service { namespace, name, port: port?.try_into().ok()? },
            Route::parse(&path?)?,
        ));
    }
    let route = Route::parse(url.as_ref()?)?;
    Some((Address::Url(url.as_ref()?.strip_suffix(&route.path())?.parse().ok()?), route))
}

pub(super) fn client_config(address: &Address, route: &Route) -> WebhookClientConfig {
    match address.clone() {
        Address::Url(url) => {
            let url = url.to_string().trim_end_matches('/').to_owned() + &route.path();
            WebhookClientConfig { url: Some(url), ..WebhookClientConfig::default() }
        }
        Address::Service { namespace, name, port } => {
            let service = ServiceReference {
                namespace,
                name,
                path: Some(route.path()),
                port: Some(port.into()),
            };
            WebhookClientConfig { service: Some(service), ..WebhookClientConfig::default() }
        }
    }
}

fn entry(name: String, client_config: WebhookClientConfig, selector: &Selector) -> Entry {
    Entry {
        name,
        client_config,
        admission_review_versions: vec!["v1".into()],
        side_effects: "NoneOnDryRun".into(),
        failure_policy: Some("Fail".into()),
        match_policy: Some("Equivalent".into()),
        namespace_selector: serde_json::to_value(selector).and_then(serde_json::from_value).ok(),
        object_selector: Some(LabelSelector::default()),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        ..Entry::default()
    }
}

fn rule(operation: &str, group: &str, resource: &str, scope: &str) -> RuleWithOperations {
    RuleWithOperations {
        operations: Some(vec![operation.into()]),
        api_groups: Some(vec![group.into()]),
        api_versions: Some(vec!["*".into()]),
        resources: Some(vec![resource.into()]),
        scope: Some(scope.into()),
    }
}

fn only_if(name: &str, expression: String) -> Option<Vec<MatchCondition>> {
    Some(vec![MatchCondition { name: name.into(), expression }])
}

/// What the entries must cover for one quota.
#[derive(Clone)]
pub(super) struct Coverage<'a> {
    pub(super) name: &'a str,
    pub(super) uid: &'a str,
    pub(super) resource_version: u64,
    pub(super) selector: &'a Selector,
    pub(super) limits: &'a Limits,
    pub(super) triggers: Vec<Trigger>,
    pub(super) enforcement: Enforcement,
}

/// What the live configuration has for one quota.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Registered {
    /// The entries are what the quota's current spec needs.
    pub(super) is_current: bool,
    pub(super) fails_closed: bool,
}
