//! The workload behind a request, from the names that Kubernetes gives to what it generates.

use purser_kubernetes_core::{top_workload as top, without_suffix};
use purser_stats_model::{MAX_WORKLOAD_BYTES, shortened};

/// The stock controllers that create pods or their owners, with the kind that each acts for.
const CONTROLLERS: [(&str, &str); 7] = [
    ("replicaset", "ReplicaSet"),
    ("job", "Job"),
    ("daemon-set", "DaemonSet"),
    ("statefulset", "StatefulSet"),
    ("replication", "ReplicationController"),
    ("deployment", "Deployment"),
    ("cronjob", "CronJob"),
];
/// Others are shown as `resource.group`, which kubectl takes too.
const KINDS: [&str; 20] = [
    "Pod",
    "Service",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Namespace",
    "Node",
    "PersistentVolumeClaim",
    "ReplicationController",
    "ResourceClaim",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// `Kind/name`, or empty if the request does not say.
    pub(super) shown: String,
    /// The same for every witness of a request, though they may not agree on the kind.
    pub(super) identity: String,
    /// A stock controller asked, so the user says nothing.
    pub(super) is_controlled: bool,
    /// The object's name was generated, so an audit event may lack it.
    pub(super) is_generated: bool,
    /// `shown` comes from the objects' owners, and not from their names.
    pub(super) is_resolved: bool,
}

impl Workload {
    /// What a client says, as `Kind/name`.
    pub fn stated(workload: &str, user: &str) -> Self {
        let (kind, name) = workload.split_once('/').unwrap_or(("", workload));
        let is_owner = CONTROLLERS.iter().any(|it| it.1 == kind) && !name.is_empty();
        if is_owner && (controller(user).is_some() || top(kind, name).0 != kind) {
            return Self::of_owner(kind, name);
        }
        Self::of_object(kind, name, user)
    }

    /// For a request about an object whose name may be unknown, and so empty.
    pub(super) fn of_object(kind: &str, name: &str, user: &str) -> Self {
        let (acts_for, parent) = (controller(user), without_suffix(name));
        let (is_controlled, without_ordinal) =
            (acts_for.is_some(), name.rsplit_once('-').map_or(name, |it| it.0));
        match (acts_for, kind, parent) {
            _ if name.is_empty() => Self { is_controlled, ..Self::default() },
            (None | Some(""), "Pod", Some(parent)) if top("ReplicaSet", parent).1 != parent => {
                Self::of_owner(
                    if top("Job", parent).1 == parent { "ReplicaSet" } else { "Job" },
                    parent,
                )
            }
            (Some("StatefulSet"), "Pod", _) | (Some(""), "Pod", None) => {
                Self::of_owner("StatefulSet", without_ordinal)
            }
            (Some("StatefulSet" | ""), "PersistentVolumeClaim", _) => Self {
                shown: format!("{kind}/{without_ordinal}-*"),
                ..Self::of_owner("", without_ordinal)
            }
            .shortened(),
            (Some(""), "Pod", Some(parent)) => {
                Self { shown: format!("Pod/{parent}-*"), ..Self::of_owner("Job", parent) }
                    .shortened()
            }
            (Some(owner), "Pod", Some(parent)) => Self::of_owner(owner, parent),
            (Some(_), "ReplicaSet" | "Job", _) => Self::of_owner(kind, name),
            (None, "Pod" | "CertificateSigningRequest", Some(parent)) => {
                Self { is_generated: true, ..Self::itself(kind, &format!("{parent}-*")) }
            }
            _ => Self { is_controlled, ..Self::itself(kind, name) },
        }
    }

    /// For what a stock controller creates on behalf of this object.
    pub(super) fn of_owner(kind: &str, name: &str) -> Self {
        let (kind, name) = top(kind, name);
        let (shown, identity) = (format!("{kind}/{name}"), name.into());
        Self { shown, identity, is_controlled: true, is_generated: true, is_resolved: false }
            .shortened()
    }

    pub(super) fn resolve(&mut self, kind: &str, name: &str) {
        (self.shown, self.is_resolved) =
            (shortened(&format!("{kind}/{name}"), MAX_WORKLOAD_BYTES), true);
    }

    /// A kind and its resource's name begin alike.
    fn itself(kind: &str, name: &str) -> Self {
        let shown = if kind.is_empty() { name.into() } else { format!("{kind}/{name}") };
        let identity = format!("{:.3}/{name}", kind.to_lowercase());
        Self { shown, identity, ..Self::default() }.shortened()
    }

    fn shortened(self) -> Self {
        let [shown, identity] =
            [&self.shown, &self.identity].map(|it| shortened(it, MAX_WORKLOAD_BYTES));
        Self { shown, identity, ..self }
    }
}

/// The kind of a resource, for an audit event, which names none.
pub(super) fn kind_of(group: &str, resource: &str) -> String {
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let singular = resource.strip_suffix('s').filter(|_| is_built_in).unwrap_or_default();
    match KINDS.into_iter().find(|it| it.eq_ignore_ascii_case(singular)) {
        Some(kind) => kind.into(),
        None if group.is_empty() => resource.into(),
        None => format!("{resource}.{group}"),
    }
}

/// The user that a stock controller has with credentials of its own.
pub(super) fn user_for(kind: &str) -> String {
    let name = CONTROLLERS.iter().find(|it| it.1 == kind).map_or("replicaset", |it| it.0);
    format!("system:serviceaccount:kube-system:{name}-controller")
}

/// The same for a controller that is known only by its user agent, as where all share an administrator's.
pub(super) fn user_of_agent(agent: &str) -> Option<String> {
    let name = agent
        .strip_prefix("kube-controller-manager/")?
        .rsplit(['/', ':'])
        .next()?
        .strip_suffix("-controller")?;
    CONTROLLERS.iter().find(|it| it.0 == name).map(|it| user_for(it.1))
}

/// The kind that a user acts for if it is a stock controller. Empty if all of them share the user.
fn controller(user: &str) -> Option<&'static str> {
    if user == "system:kube-controller-manager" {
        return Some("");
    }
    let name =
        user.strip_prefix("system:serviceaccount:kube-system:")?.strip_suffix("-controller")?;
    CONTROLLERS.iter().find(|it| it.0 == name).map(|it| it.1)
}

/// A message without the random suffixes of the names in it.
pub(super) fn without_suffixes(message: &str) -> String {
    let words = message.split(|it: char| !(it.is_ascii_alphanumeric() || it == '-'));
    words.flat_map(|word| [without_suffix(word).unwrap_or(word), " "]).collect()
}
