//! `cluster_version`, the updates and the installer.

use crate::cluster_state::{ClusterState, Platform};
use crate::exposition::{Family, Labels};

pub(super) fn families(view: &ClusterState, platform: &Platform) -> Vec<Family> {
    let mut families = vec![versions(view, platform)];
    families.extend(updates(view, platform));
    if matches!(platform, Platform::Managed(_)) {
        families.extend(installer(view));
    }
    families
}

fn versions(view: &ClusterState, platform: &Platform) -> Family {
    let mut family = Family::gauge(
        "cluster_version",
        "The cluster's versions by type, each with its time in Unix seconds; 0 if that is unknown.",
    );
    for row in view.version(platform).iter().flat_map(|version| version.rows()) {
        let labels = Labels::new([
            ("type", row.kind),
            ("version", row.version),
            ("image", row.image),
            ("from_version", row.from_version),
        ]);
        family.sample(&labels, row.time);
    }
    family
}

fn updates(view: &ClusterState, platform: &Platform) -> [Family; 2] {
    let mut available = Family::gauge(
        "cluster_version_available_updates",
        "Versions that the cluster can update to.",
    );
    let mut retrieval = Family::gauge(
        "cluster_version_operator_update_retrieval_timestamp_seconds",
        "When the updates were last retrieved.",
    );
    let labels = |upstream, channel| Labels::new([("upstream", upstream), ("channel", channel)]);
    match (platform, &view.update_service) {
        (Platform::Managed(version), _) => {
            if let Some((upstream, channel, count)) = version.available_updates() {
                available.sample(&labels(upstream, channel), count);
            }
        }
        (Platform::Plain, Some(service)) => {
            let retrieved = service.retrieved.lock().clone();
            if let Some(count) = retrieved.updates {
                available.sample(&labels(&service.upstream(), &service.channel), count);
            }
            if let Some(time) = retrieved.time {
                retrieval.sample(&Labels::new([("name", "")]), time);
            }
        }
        _ => {}
    }
    [available, retrieval]
}

/// `None` if a ConfigMap that would decide it cannot be read.
fn installer(view: &ClusterState) -> Option<Family> {
    let mut found = Default::default();
    for (kind, informer) in &view.installers {
        if let Some(installer) = informer.object()? {
            found = (*kind, installer);
            break;
        }
    }
    let (kind, installer) = found;
    let mut family = Family::gauge("cluster_installer", "What installed the cluster.");
    let labels = [("type", kind), ("version", &installer.version), ("invoker", &installer.invoker)];
    family.sample(&Labels::new(labels), 1);
    Some(family)
}
