//! One ClusterQuotaShare in each namespace of each quota, for tenants who cannot read the quota.
//!
//! Every change moves the total in all of them, so they are written at a limited rate: first those
//! whose own share changed, then those that have waited longest.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use purser_controller::{Cache, ObjectKey, Tolerant};
use purser_service::error_chain;
use rand::seq::SliceRandom;
use serde_json::json;
use tokio::time::sleep;

use super::{Namespaces, WebhookStatus};
use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::resources::{
    self, API_VERSION, ClusterQuota, FIELD_MANAGER, QUOTA_LABEL, SHARE_KIND, ShareStatus,
};

const PACE: Duration = Duration::from_secs(2);
/// In each pass.
const MAX_URGENT_WRITES: usize = 200;
const MAX_TOTAL_WRITES: usize = 40;

#[derive(PartialEq)]
struct Published {
    status: ShareStatus,
    owner: Option<String>,
    /// The lower, the longer ago it was written.
    version: u64,
}

/// What a share should be, or `None` if it should go.
type Wanted = Option<(Arc<ClusterQuota>, ShareStatus)>;

pub(super) async fn keep_published(
    shared: &ClusterQuotas,
    namespaces: &Namespaces,
    standings: &WebhookStatus,
) -> Infallible {
    let published = Cache::default();
    let project = |share: Tolerant<DynamicObject>| {
        let version = share.metadata.resource_version.as_ref().and_then(|it| it.parse().ok());
        let owner =
            share.metadata.owner_references.iter().flatten().next().map(|it| it.uid.clone());
        Some(Published { status: ShareStatus::of(&share), owner, version: version.unwrap_or(0) })
    };
    let api = resources::shares(shared.state.client(), None);
    let on_change = |_| shared.usage_changed.send_replace(());
    let publish = async {
        let mut changed = shared.usage_changed.subscribe();
        tokio::join!(published.synced(), namespaces.synced(), shared.ledgers.synced());
        loop {
            let writes = standings.are_ours().then(|| due(shared, namespaces, &published));
            let writes = writes.unwrap_or_default();
            for (key, wanted) in &writes {
                if let Err(error) = write(shared, key, wanted).await {
                    tracing::warn!(share = %key, error = error_chain(&error), "cannot write a ClusterQuotaShare");
                }
            }
            sleep(if writes.is_empty() { PACE / 10 } else { PACE }).await;
            if writes.is_empty() {
                let _ = changed.changed().await;
            }
        }
    };
    tokio::select! {
        never = published.follow(api, ListParams::default(), project, on_change) => never,
        never = publish => never,
    }
}

fn due(
    shared: &ClusterQuotas,
    namespaces: &Namespaces,
    published: &Cache<Published>,
) -> Vec<(ObjectKey, Wanted)> {
    let mut shares: BTreeMap<_, Wanted> =
        published.read(|all| all.range(..).map(|(key, _)| (key.clone(), None)).collect());
    for quota in shared.all_quotas() {
        let ledger = &shared.ledger(&quota.name).ledger;
        let Some(terms) = ledger.terms() else { continue };
        let (hard, used) = (terms.hard.clone(), ledger.used().clone());
        let summary = resources::summary(&used, &hard);
        let total = ShareStatus {
            enforcement: terms.enforcement,
            hard,
            used,
            summary,
            ..ShareStatus::default()
        };
        for namespace in ledger.members() {
            let key = ObjectKey::new(namespace, &quota.name);
            if namespaces.get(&ObjectKey::new("", namespace)).is_none_or(|it| it.terminating) {
                shares.remove(&key);
                continue;
            }
            // What is being counted again keeps its last figure.
            let mut share =
                published.get(&key).map(|it| it.status.share.clone()).unwrap_or_default();
            share.extend(
                shared.read_counter(|it| it.share(&quota.name, namespace)).unwrap_or_default(),
            );
            share.retain(|name, _| total.used.contains_key(name));
            let lines: Vec<_> =
                share.iter().map(|(name, amount)| format!("{name}: {amount}")).collect();
            let status = ShareStatus { share, share_summary: lines.join(", "), ..total.clone() };
            shares.insert(key, Some((quota.clone(), status)));
        }
    }
    prioritize(shares, published)
}

fn prioritize(
    shares: BTreeMap<ObjectKey, Wanted>,
    published: &Cache<Published>,
) -> Vec<(ObjectKey, Wanted)> {
    let (mut urgent, mut totals) = (Vec::new(), Vec::new());
    for (key, wanted) in shares {
        match (published.get(&key), &wanted) {
            (Some(old), Some((quota, new)))
                if old.owner.as_ref() == Some(&quota.uid) && old.status.share == new.share =>
            {
                totals.extend((old.status != *new).then(|| (old.version, (key, wanted))));
            }
            _ => urgent.push((key, wanted)),
        }
    }
    // At random, so that namespaces which refuse the write cannot take every turn.
    urgent.shuffle(&mut rand::rng());
    urgent.truncate(MAX_URGENT_WRITES);
    totals.sort_by_key(|(version, _)| *version);
    urgent.extend(totals.into_iter().take(MAX_TOTAL_WRITES).map(|(_, write)| write));
    urgent
}

async fn write(shared: &ClusterQuotas, key: &ObjectKey, wanted: &Wanted) -> kube::Result<()> {
    let api = resources::shares(shared.state.client(), Some(&key.namespace));
    let Some((quota, status)) = wanted else {
        return match api.delete(&key.name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop),
        };
    };
    let metadata = json!({"name": quota.name, "labels": {QUOTA_LABEL: quota.name}, "ownerReferences": [quota.as_owner()]});
    let share = json!({"apiVersion": API_VERSION, "kind": SHARE_KIND, "metadata": metadata, "status": status});
    api.patch(&key.name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(share))
        .await
        .map(drop)
}
