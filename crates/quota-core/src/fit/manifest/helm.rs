//! What Helm does with the objects that it renders.

use serde_json::{Value, json};

use super::Item;

pub(super) const HOOK_ANNOTATION: &str = "helm.sh/hook";
pub(super) const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

/// When a hook is created. Helm first deletes the one of the last run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fit) enum Hook {
    /// Only for a test, a rollback or an uninstall.
    NotInstalled,
    /// It has finished before the chart's other objects are applied.
    Before,
    After,
    BeforeAndAfter,
}

/// An object's hook, and whether the object comes from a chart.
pub(super) fn marks(metadata: &Value) -> (Option<Hook>, bool) {
    let events = metadata["annotations"][HOOK_ANNOTATION].as_str().map(|it| it.split(','));
    let hooks = events.into_iter().flatten().map(|event| match event.trim() {
        "pre-install" | "pre-upgrade" => Hook::Before,
        "post-install" | "post-upgrade" => Hook::After,
        _ => Hook::NotInstalled,
    });
    let hook = hooks.reduce(|one, other| match (one.min(other), one.max(other)) {
        (Hook::Before, Hook::After) => Hook::BeforeAndAfter,
        (_, later) => later,
    });
    (hook, hook.is_some() || metadata["labels"][MANAGED_BY_LABEL] == "Helm")
}

/// The namespace that a chart was rendered for, by its own workloads. Its roles may be anywhere.
pub(super) fn home(items: &[Item]) -> Option<&str> {
    let is_at_home = |it: &&Item| {
        matches!(
            &*it.kind,
            "Deployment" | "StatefulSet" | "DaemonSet" | "CronJob" | "ServiceAccount"
        )
    };
    items.iter().filter(|it| it.is_from_helm).find(is_at_home).map(|it| it.namespace.as_str())
}

/// Each install and each upgrade stores another.
pub(super) fn release_secret() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "sh.helm.release.v1"}})
}
