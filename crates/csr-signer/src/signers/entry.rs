//! Reads a Signer into what is cached of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use purser_certs_core::PodPlan;
use purser_certs_core::custom::{Policy, Spec, SpecError};
use purser_certs_core::rotation::Goal;
use purser_service::flags;

use super::crd::{SignerSpec, SignerStatus};
use super::objects::RawSigner;

/// On a Signer: the id of a managed CA that is to be replaced now.
pub const ROTATE_ANNOTATION: &str = "purser.dev/rotate-ca";
/// On a Signer: the ids of CAs that are to be dropped at once, with commas between them.
pub const DISTRUST_ANNOTATION: &str = "purser.dev/distrust-cas";

const SHORTEST_MAX_DURATION: Duration = Duration::from_mins(10);
const CA_LIFETIME: Duration = Duration::from_hours(8760);
/// A bundle can take five minutes to reach a pod, whose program must then read it again.
pub(super) const PROPAGATION_DELAY: Duration = Duration::from_hours(1);

#[derive(Debug, PartialEq)]
pub(super) struct SignerEntry {
    pub(super) uid: String,
    pub(super) generation: Option<i64>,
    pub(super) created: Option<Timestamp>,
    pub(super) signer_name: String,
    pub(super) settings: Result<Settings, String>,
    pub(super) rotate: Option<String>,
    pub(super) distrusted: Vec<String>,
    /// Empty if it cannot be read, so that it is written afresh.
    pub(super) status: SignerStatus,
    pub(super) ready_reason: Option<String>,
}

/// A spec with no mistake.
#[derive(Debug, PartialEq)]
pub(super) struct Settings {
    pub(super) policy: Arc<Policy>,
    pub(super) longest: Duration,
    pub(super) ca: CaSource,
    pub(super) delay: Duration,
    pub(super) pod_namespaces: Option<Selector>,
    pub(super) trust_namespaces: Option<Selector>,
}

#[derive(Debug, PartialEq)]
pub(super) enum CaSource {
    Managed { lifetime: Duration },
    Secret { name: String, key_name: Option<String> },
}

pub(super) fn signer_entry(signer: RawSigner, _: Option<&SignerEntry>) -> Option<SignerEntry> {
    let ready_reason = signer.ready_reason().map(str::to_owned);
    let RawSigner { metadata, spec, status } = signer;
    let signer_name = spec["signerName"].as_str().unwrap_or_default().to_owned();
    let spec = serde_json::from_value::<SignerSpec>(spec).map_err(|error| error.to_string());
    let annotations = metadata.annotations.unwrap_or_default();
    let id = |text: &str| text.trim().to_ascii_lowercase();
    let distrusted = annotations.get(DISTRUST_ANNOTATION).into_iter().flat_map(|it| it.split(','));
    Some(SignerEntry {
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation,
        created: metadata.creation_timestamp.map(|time| time.0),
        signer_name,
        settings: spec.and_then(|spec| settings(&spec).map_err(|error| error.to_string())),
        rotate: annotations.get(ROTATE_ANNOTATION).map(|it| id(it)),
        distrusted: distrusted.map(id).collect(),
        status: serde_json::from_value(status).unwrap_or_default(),
        ready_reason,
    })
}

fn settings(spec: &SignerSpec) -> Result<Settings, SpecError> {
    let (pods, trust) =
        (spec.pod_certificates.as_ref(), spec.trust_bundle.clone().unwrap_or_default());
    let longest = duration("maxDuration", &spec.max_duration)?;
    if longest < SHORTEST_MAX_DURATION {
        return Err(SpecError::new("maxDuration", "must be at least 10m"));
    }
    if pods.is_some() && longest < PodPlan::SHORTEST_LIFETIME {
        return Err(SpecError::new("maxDuration", "must be at least 1h with podCertificates"));
    }
    let delay = trust.propagation_delay.map(|it| duration("trustBundle.propagationDelay", &it));
    let delay = delay.transpose()?.unwrap_or(PROPAGATION_DELAY);
    let pod_namespaces = selector("podCertificates", pods.map(|it| it.namespace_selector.clone()))?;
    let trust_namespaces = selector("trustBundle", trust.namespace_selector)?;
    Ok(Settings {
        policy: policy(spec)?.into(),
        longest,
        ca: ca_source(spec, Goal::shortest_ca_lifetime(longest, delay))?,
        delay,
        trust_namespaces: trust_namespaces.or_else(|| pod_namespaces.clone()),
        pod_namespaces,
    })
}

fn ca_source(spec: &SignerSpec, shortest: Duration) -> Result<CaSource, SpecError> {
    let given = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
    match (&spec.managed_ca, given(&spec.ca_secret_name), given(&spec.ca_key_name)) {
        (None, Some(name), key_name) => Ok(CaSource::Secret { name, key_name }),
        (None, None, _) => Err(SpecError::new("caSecretName", "give it, or managedCA")),
        (Some(managed), None, None) => {
            let lifetime = managed.lifetime.as_ref().map(|it| duration("managedCA.lifetime", it));
            let lifetime = lifetime.transpose()?.unwrap_or(CA_LIFETIME.max(shortest));
            if lifetime < shortest {
                let least = jiff::SignedDuration::try_from(shortest).unwrap_or_default();
                let problem =
                    format!("must be at least {least:#}: twice maxDuration and propagationDelay");
                return Err(SpecError::new("managedCA.lifetime", problem));
            }
            Ok(CaSource::Managed { lifetime })
        }
        (Some(_), ..) => Err(SpecError::new("managedCA", "leave out caSecretName and caKeyName")),
    }
}

fn policy(spec: &SignerSpec) -> Result<Policy, SpecError> {
    Policy::new(&Spec {
        usages: &spec.usages,
        key_types: &spec.key_types,
        common_names: &spec.subject.common_names,
        organizations: &spec.subject.organizations,
        organizational_units: &spec.subject.organizational_units,
        dns_names: &spec.names.dns,
        emails: &spec.names.emails,
        uris: &spec.names.uris,
        ip_ranges: &spec.names.ip_ranges,
        approved_users: &spec.auto_approve.users,
        approved_groups: &spec.auto_approve.groups,
        trust_domain: spec.pod_certificates.as_ref().map(|pods| pods.trust_domain.as_str()),
    })
}

fn duration(field: &str, text: &str) -> Result<Duration, SpecError> {
    flags::duration(text).map_err(|problem| SpecError::new(field, problem))
}

fn selector(parent: &str, given: Option<LabelSelector>) -> Result<Option<Selector>, SpecError> {
    let mistake = |problem: String| SpecError::new(format!("{parent}.namespaceSelector"), problem);
    // kube takes these, and an empty NotIn would match every namespace.
    for it in given.iter().flat_map(|it| it.match_expressions.iter().flatten()) {
        let has_values = it.values.as_ref().is_some_and(|values| !values.is_empty());
        if has_values != matches!(it.operator.as_str(), "In" | "NotIn") {
            return Err(mistake(
                "In and NotIn need values, and Exists and DoesNotExist take none".into(),
            ));
        }
    }
    given.map(Selector::try_from).transpose().map_err(|error| mistake(error.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn an_unreadable_status_costs_a_signer_neither_its_name_nor_its_rules() {
        let signer = json!({
            "metadata": {},
            "spec": {
                "signerName": "example.com/a",
                "caSecretName": "ca",
                "maxDuration": "1h",
                "usages": ["server auth"],
                "subject": {"commonNames": ["{any}"]},
            },
            "status": {
                "caNotAfter": "9999-12-31T23:59:59Z",
                "conditions": [{"type": "Ready", "reason": "Signing"}],
            },
        });
        let entry = signer_entry(from_value(signer).unwrap(), None).unwrap();
        assert_eq!(entry.signer_name, "example.com/a");
        assert_eq!(entry.settings.err(), None);
        assert_eq!(entry.ready_reason.as_deref(), Some("Signing"));
        assert_eq!(entry.status, SignerStatus::default());
    }

    #[test]
    fn a_mistake_names_its_field() {
        let pods = |selector: Value| json!({"trustDomain": "a", "namespaceSelector": selector});
        let not_in = json!({"matchExpressions": [{"key": "a", "operator": "NotIn", "values": []}]});
        for (changes, start) in [
            (json!({"maxDuration": "10m"}), ""),
            (json!({"maxDuration": "9m59s"}), "spec.maxDuration"),
            (json!({"maxDuration": "59m", "podCertificates": pods(json!({}))}), "spec.maxDuration"),
            (json!({"usages": [], "podCertificates": pods(json!({}))}), ""),
            (json!({"usages": []}), "spec.usages"),
            (json!({"podCertificates": pods(not_in)}), "spec.podCertificates.namespaceSelector"),
            (json!({"managedCA": null}), "spec.caSecretName"),
            (json!({"caSecretName": "a"}), "spec.managedCA"),
            (json!({"caKeyName": "a"}), "spec.managedCA"),
            (json!({"managedCA": {"lifetime": "4h"}}), ""),
            (
                json!({"managedCA": {"lifetime": "3h"}}),
                "spec.managedCA.lifetime: must be at least 4h",
            ),
            (json!({"maxDuration": "8760h"}), ""),
            (
                json!({"trustBundle": {"propagationDelay": "1d"}}),
                "spec.trustBundle.propagationDelay",
            ),
        ] {
            let mut spec = json!({"signerName": "a", "managedCA": {}, "maxDuration": "1h", "usages": ["server auth"]});
            spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            let error = settings(&from_value(spec).unwrap()).err().map(|it| it.to_string());
            assert_eq!(error.is_none(), start.is_empty(), "{changes}: {error:?}");
            assert!(error.unwrap_or_default().starts_with(start), "{changes}");
        }
    }
}
