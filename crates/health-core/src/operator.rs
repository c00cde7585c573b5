//! ClusterOperators, and what stands in for them on plain Kubernetes.
//!
//! A stand-in's version is its label `app.kubernetes.io/version`, or else its first image's tag. It is
//! Progressing only during a rollout. A Deployment is Degraded after a missed progress deadline or a
//! ReplicaFailure. A DaemonSet or StatefulSet is unavailable only if it wants pods and has none.

use serde_json::Value;

use crate::json::{list, text};
use crate::{Condition, Conditions, Status, is_rolling, pod_counts};

/// Whether each condition should be True.
const WANTED: [(&str, bool); 3] = [("Available", true), ("Degraded", false), ("Failing", false)];

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UpRule {
    #[default]
    AvailableNotDegraded,
    /// One fault then raises one alert, not two.
    Available,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    pub version: String,
    pub conditions: Conditions,
}

impl Operator {
    pub fn of_cluster_operator(object: &Value) -> Self {
        let versions = list(&object["status"]["versions"]);
        let entry = versions.iter().find(|entry| entry["name"] == "operator").or(versions.first());
        Self {
            version: entry.map_or("", |entry| text(&entry["version"])).into(),
            conditions: stated(object),
        }
    }

    /// A Deployment's own Progressing stays True after a rollout, and it has no Degraded, so both
    /// are worked out to mean what a ClusterOperator means by them.
    pub fn of_deployment(object: &Value) -> Self {
        let own = stated(object);
        let stuck = own.get("Progressing").filter(|it| it.status == Status::False);
        let failure = stuck.or(own.get("ReplicaFailure").filter(|it| it.status == Status::True));
        let degraded = match failure {
            Some(failure) => Condition { status: Status::True, ..failure.clone() },
            None => Condition::derived(false, "AsExpected"),
        };
        let progressing = match stuck {
            Some(stuck) => stuck.clone(),
            None if is_rolling(object) => Condition::derived(true, "RollingOut"),
            None => Condition::derived(false, "AsExpected"),
        };
        let available = own.get("Available").map(|it| ("Available", it.clone()));
        let derived = [("Degraded", degraded), ("Progressing", progressing)];
        Self {
            version: workload_version(object).into(),
            conditions: Conditions::of(object, available.into_iter().chain(derived)),
        }
    }

    /// A DaemonSet or a StatefulSet. `None` while its counts are not known.
    pub fn of_pod_counts(kind: &str, object: &Value) -> Option<Self> {
        let conditions = pod_counts::conditions(kind, object)?;
        Some(Self { version: workload_version(object).into(), conditions })
    }

    /// `None` for a built-in API, which is always Available.
    pub fn of_api_service(object: &Value) -> Option<Self> {
        object["spec"]["service"].is_object().then(|| Self {
            version: text(&object["spec"]["version"]).into(),
            conditions: stated(object),
        })
    }

    pub fn is_up(&self, rule: UpRule) -> bool {
        self.conditions.is_true("Available")
            && (rule == UpRule::Available || !self.conditions.is_true("Degraded"))
    }

    /// The conditions that are not as they should be. Available may be absent.
    pub fn failing(&self) -> impl Iterator<Item = (&str, Option<&Condition>)> {
        WANTED
            .into_iter()
            .filter(|(name, wanted)| self.conditions.is_true(name) != *wanted)
            .map(|(name, _)| (name, self.conditions.get(name)))
    }
}

pub(crate) fn stated(object: &Value) -> Conditions {
    let wanted = |name: &str| WANTED.iter().find(|it| it.0 == name).map(|it| it.1);
    Conditions::read(object, list(&object["status"]["conditions"]), wanted)
}

/// The recommended label, else the tag of the first container's image.
fn workload_version(object: &Value) -> &str {
    let labelled = object["metadata"]["labels"]["app.kubernetes.io/version"].as_str();
    labelled.unwrap_or_else(|| {
        let image = text(&object["spec"]["template"]["spec"]["containers"][0]["image"]);
        let name = image.split('@').next().and_then(|name| name.rsplit('/').next());
        name.and_then(|name| name.split_once(':')).map_or("", |(_, tag)| tag)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_version_is_the_entry_named_operator_else_the_first() {
        let version = |versions: Value| {
            Operator::of_cluster_operator(&json!({"status": {"versions": versions}})).version
        };
        let (operand, own) =
            (json!({"name": "etcd", "version": "3"}), json!({"name": "operator", "version": "4"}));
        assert_eq!(version(json!([operand, own])), "4");
        assert_eq!(version(json!([operand])), "3");
        assert_eq!(version(Value::Null), "");
    }

    #[test]
    fn a_stuck_deployment_is_degraded_and_no_longer_progressing() {
        let operator = Operator::of_deployment(&json!({"status": {"conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
        ]}}));
        assert_eq!(operator.conditions.get("Degraded").unwrap().reason, "ProgressDeadlineExceeded");
        assert!(!operator.conditions.is_true("Progressing"));
        assert!(!operator.is_up(UpRule::AvailableNotDegraded));
        assert!(operator.is_up(UpRule::Available));
    }

    #[test]
    fn a_registry_port_or_a_digest_is_not_a_version() {
        let version = |image: &str| {
            let template = json!({"spec": {"containers": [{"image": image}]}});
            Operator::of_deployment(&json!({"spec": {"template": template}})).version
        };
        assert_eq!(version("example.com:5000/dns:v1.2@sha256:ab"), "v1.2");
        assert_eq!(version("example.com:5000/dns@sha256:ab"), "");
    }
}
