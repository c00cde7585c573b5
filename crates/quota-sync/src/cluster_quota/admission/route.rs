//! The paths at which the API server calls the webhook.

use purser_kubernetes_core::is_dns_name;

/// The last two segments of a path. `--webhook-url` may put more before them.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::cluster_quota) enum Route {
    /// Decide for all quotas, knowing at least those up to this resourceVersion.
    Review(u64),
    /// A review for one quota, from a webhook configuration that has entries for each.
    Quota(String),
    /// Answer the probe with this digest.
    Probe(String),
    /// Give a new pod the scheduling gate if it has to wait.
    Gate,
}

impl Route {
    pub(in crate::cluster_quota) fn parse(path: &str) -> Option<Self> {
        let mut segments = path.rsplit('/');
        match (segments.next()?, segments.next()?) {
            (version, "review") => version.parse().ok().map(Self::Review),
            (quota, "quotas") if is_name(quota) => Some(Self::Quota(quota.into())),
            (digest, "probe") => Some(Self::Probe(digest.into())),
            ("pods", "gate") => Some(Self::Gate),
            _ => None,
        }
    }

    pub(in crate::cluster_quota) fn path(&self) -> String {
        match self {
            Self::Review(version) => format!("/review/{version}"),
            Self::Quota(quota) => format!("/quotas/{quota}"),
            Self::Probe(digest) => format!("/probe/{digest}"),
            Self::Gate => "/gate/pods".into(),
        }
    }
}

/// What the prober looks for in the API server's answer.
pub(in crate::cluster_quota) fn probe_answer(digest: &str) -> String {
    format!("the probe {digest} has arrived")
}

/// Whether a name is safe in the path of a request to the API server.
fn is_name(name: &str) -> bool {
    name.len() <= 63 && is_dns_name(name)
}
