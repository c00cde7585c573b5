//! What the leader does for one term: count, register the webhook, and publish usage.

mod count;
mod shares;
mod standings;
mod status;

use std::convert::Infallible;
use std::sync::Arc;

use purser_controller::Cache;
use purser_quota_core::cluster_quota::{Labels, UsageReconciler};

pub(super) use self::standings::{NotReady, WebhookStatus};
pub(super) use self::status::{is_counted, mark_stopped};
use super::{ClusterQuotas, webhook_config};

#[derive(PartialEq)]
struct NamespaceFacts {
    labels: Labels,
    terminating: bool,
}

type Namespaces = Cache<NamespaceFacts>;

/// Holds the counter for as long as the term lasts.
struct Term<'a>(&'a ClusterQuotas);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        *self.0.counter.lock() = None;
        self.0.subscriptions.send_replace(Vec::new());
    }
}

pub(super) async fn run(shared: &Arc<ClusterQuotas>) -> Infallible {
    let _term = Term(shared);
    *shared.counter.lock() = Some(UsageReconciler::default());
    let (namespaces, standings) = (Namespaces::default(), WebhookStatus::default());
    let for_quotas = async {
        // A cluster with no ClusterQuota pays for none of these watches.
        let mut specs = shared.specs_changed.subscribe();
        while shared.all_quotas().is_empty() {
            let _ = specs.changed().await;
        }
        tokio::select! {
            never = Box::pin(count::run(shared, &namespaces)) => never,
            never = Box::pin(status::keep_published(shared, &standings)) => never,
            never = Box::pin(shares::keep_published(shared, &namespaces, &standings)) => never,
        }
    };
    tokio::select! {
        never = Box::pin(webhook_config::keep_registered(shared, &standings)) => never,
        never = for_quotas => never,
    }
}
