//! The entries of the registration. Every default is written out, so that what the API server
//! stores compares equal to what we would write.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, ValidatingWebhook as Hook,
    ValidatingWebhookConfiguration as WebhookConfig, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use purser_quota_core::cluster_quota::{Enforcement, Selector};

use super::certs::Hosts;
use super::rules::{condition, update_rules};
use crate::cluster_quota::admission::{PROBE_PATH, QUOTA_PATH};
use crate::cluster_quota::flags::Address;
use crate::cluster_quota::resources::{ClusterQuota, GROUP};

pub(super) const PROBE_MANAGER: &str = "quota-sync-probe";
const PROBE_NAME: &str = "probe.purser.dev";
const TIMEOUT_SECONDS: i32 = 15;

/// One entry for creates and one for updates, as conditions cost the API server time at each
/// call. They trust no certificate yet.
pub(super) fn for_quota(quota: &ClusterQuota, address: &Address, exempt: &[String]) -> Vec<Hook> {
    let (Ok(spec), Some(selector)) = (&quota.spec, quota.selector(exempt)) else {
        return Vec::new();
    };
    let (name, kinds) = (&quota.name, spec.terms.kinds());
    let hook = |operation: &str, rules: Vec<_>| Hook {
        // A budget that is only being tried must never be in the way.
        failure_policy: Some(
            if quota.enforcement() == Enforcement::Warn { "Ignore" } else { "Fail" }.into(),
        ),
        rules: Some(rules),
        ..entry(hook_name(operation, name), address, &format!("{QUOTA_PATH}/{name}"), &selector)
    };
    let creates =
        kinds.keys().map(|kind| rule("CREATE", kind.group(), kind.resource(), "Namespaced"));
    let updates: Vec<_> =
        kinds.iter().flat_map(|(kind, reach)| update_rules(kind, *reach)).collect();
    let update = Hook {
        match_conditions: only_if("can-raise-usage", condition(&updates)),
        ..hook(
            "update",
            updates.iter().map(|it| rule("UPDATE", "", it.resource, "Namespaced")).collect(),
        )
    };
    let mut hooks = vec![hook("create", creates.collect()), update];
    hooks.retain(|hook| hook.rules.iter().flatten().next().is_some());
    hooks
}

/// Catches our own dry run alone. Its path names the entries beside it, so an answer shows that
/// the API server has loaded them and can reach us. It needs no right to create a tenant's objects.
pub(super) fn probe(beside: &[Hook], address: &Address, exempt: &[String]) -> Hook {
    let mut hasher = DefaultHasher::new();
    serde_json::to_string(&(beside, client_config(address, "")))
        .unwrap_or_default()
        .hash(&mut hasher);
    let path = format!("{PROBE_PATH}/{:016x}", hasher.finish());
    let is_ours =
        format!("request.dryRun && request.options.?fieldManager.orValue('') == '{PROBE_MANAGER}'");
    Hook {
        rules: Some(vec![rule("UPDATE", GROUP, "clusterquotas/status", "Cluster")]),
        match_conditions: only_if("is-the-probe", is_ours),
        timeout_seconds: Some(5),
        ..entry(PROBE_NAME.into(), address, &path, &Selector::default().except(exempt))
    }
}

/// The entries that a registration has for one quota, less their certificates.
pub(super) fn of_quota(registration: &WebhookConfig, quota: &str) -> Vec<Hook> {
    let names = ["create", "update"].map(|operation| hook_name(operation, quota));
    let hooks = all(registration).iter().filter(|hook| names.contains(&hook.name));
    trusting(hooks.cloned().collect(), None)
}

pub(super) fn all(registration: &WebhookConfig) -> &[Hook] {
    registration.webhooks.as_deref().unwrap_or_default()
}

pub(super) fn trusting(mut hooks: Vec<Hook>, bundle: Option<&str>) -> Vec<Hook> {
    for hook in &mut hooks {
        hook.client_config.ca_bundle = bundle.map(|pem| ByteString(pem.into()));
    }
    hooks
}

pub(super) fn all_trust(registration: &WebhookConfig, certificate: &str) -> bool {
    let bundles = all(registration).iter().map(|hook| hook.client_config.ca_bundle.as_ref());
    bundles
        .into_iter()
        .all(|it| it.is_some_and(|it| String::from_utf8_lossy(&it.0).contains(certificate)))
}

/// The names under which the API server calls these entries.
pub(super) fn hosts(entries: &[Hook]) -> Hosts {
    let address = |WebhookClientConfig { url, service, .. }: &WebhookClientConfig| match service {
        Some(ServiceReference { namespace, name, port, .. }) => Some(Address::Service {
            namespace: namespace.clone(),
            name: name.clone(),
            port: (*port)?.try_into().ok()?,
        }),
        None => url.as_ref()?.parse().ok().map(Address::Url),
    };
    entries.iter().filter_map(|hook| Some(address(&hook.client_config)?.host())).collect()
}

pub(super) fn probe_digest(registration: &WebhookConfig) -> Option<&str> {
    let config = &all(registration).iter().find(|hook| hook.name == PROBE_NAME)?.client_config;
    let path = config.url.as_ref().or(config.service.as_ref().and_then(|it| it.path.as_ref()))?;
    path.rsplit('/').next()
}

/// Whether the registration is ours, as opposed to that of another installation.
pub(super) fn leads_to(registration: &WebhookConfig, address: &Address) -> bool {
    let Some(digest) = probe_digest(registration) else { return false };
    let ours = client_config(address, &format!("{PROBE_PATH}/{digest}"));
    all(registration)
        .iter()
        .any(|it| (&it.client_config.url, &it.client_config.service) == (&ours.url, &ours.service))
}

fn hook_name(operation: &str, quota: &str) -> String {
    format!("{operation}.{quota}.clusterquota.{GROUP}")
}

fn entry(name: String, address: &Address, path: &str, selector: &Selector) -> Hook {
    Hook {
        name,
        client_config: client_config(address, path),
        admission_review_versions: vec!["v1".into()],
        side_effects: "NoneOnDryRun".into(),
        failure_policy: Some("Fail".into()),
        match_policy: Some("Equivalent".into()),
        namespace_selector: serde_json::to_value(selector).and_then(serde_json::from_value).ok(),
        object_selector: Some(LabelSelector::default()),
        timeout_seconds: Some(TIMEOUT_SECONDS),
        ..Hook::default()
    }
}

fn client_config(address: &Address, path: &str) -> WebhookClientConfig {
    match address {
        Address::Url(url) => {
            let url = format!("{}/{path}", url.to_string().trim_end_matches('/'));
            WebhookClientConfig { url: Some(url), ..WebhookClientConfig::default() }
        }
        Address::Service { namespace, name, port } => {
            let (namespace, name, path) =
                (namespace.clone(), name.clone(), Some(format!("/{path}")));
            let service = ServiceReference { namespace, name, path, port: Some((*port).into()) };
            WebhookClientConfig { service: Some(service), ..WebhookClientConfig::default() }
        }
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
