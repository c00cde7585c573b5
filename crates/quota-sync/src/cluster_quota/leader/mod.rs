//! What the leader does for one term: keep the ledgers counted and the webhook configured,
//! release waiting pods, count budgets, and publish usage.

mod budgets;
mod conditions;
mod nodes;
mod releases;
mod shares;
mod status;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use purser_controller::Failure;
use purser_quota_core::Detail;
use purser_quota_core::cluster_quota::ConsistentList;
use purser_service::Shutdown;

use self::budgets::Budgets;
use self::nodes::NodeResources;
use self::shares::ShareWriter;
use self::status::StatusWriter;
pub(super) use self::status::mark_stopped;
use super::state::ClusterQuotas;
use super::webhook_config::{self, Settings, WebhookStatus};
use super::work_queues::WorkQueues;

/// Shares are many and nobody waits for one, so they leave the API server to others.
const SHARE_WORKERS: usize = 2;

pub(crate) struct Leader {
    quotas: Arc<ClusterQuotas>,
    pub(super) queues: WorkQueues,
    pub(super) settings: Settings,
}

/// A term may end by being dropped.
struct Term<'a>(&'a ClusterQuotas);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.replica.update(|replica, _| replica.set_leading(false));
    }
}

impl Leader {
    pub(super) fn new(quotas: Arc<ClusterQuotas>, queues: WorkQueues, settings: Settings) -> Self {
        Self { quotas, queues, settings }
    }

    /// The parts are boxed, as one future of them all would overflow the stack.
    pub(crate) async fn run(&self) -> Infallible {
        let Self { quotas, queues, settings } = self;
        let _term = Term(quotas);
        quotas.replica.update(|replica, _| replica.set_leading(true));
        let (webhook, nodes) = (WebhookStatus::default(), NodeResources::default());
        let budgets = Budgets::default();
        let statuses = StatusWriter { quotas, webhook: &webhook, nodes: &nodes, budgets: &budgets };
        let shares = ShareWriter::new(quotas, queues, &webhook);
        let (workers, never) = (quotas.context.controller.workers, Shutdown::new());
        let work = async {
            tokio::join!(
                Box::pin(queues.lists.run(workers, async {}, &never, |it| self.list(it))),
                Box::pin(queues.statuses.run(workers, async {}, &never, |it| statuses.sync(it))),
                Box::pin(
                    queues.shares.run(SHARE_WORKERS, shares.synced(), &never, |it| shares.run(it))
                ),
            );
            std::future::pending().await
        };
        tokio::select! {
            never = Box::pin(webhook_config::keep_configured(quotas, queues, settings, &webhook)) => never,
            never = Box::pin(nodes.watch(quotas, queues)) => never,
            never = Box::pin(releases::run(quotas, queues, &webhook)) => never,
            never = Box::pin(budgets.count(quotas, queues)) => never,
            never = Box::pin(shares.watch()) => never,
            never = Box::pin(shares.renew()) => never,
            never = work => never,
        }
    }

    async fn list(&self, list: ConsistentList) -> Result<(), Failure> {
        let began = Instant::now();
        let objects =
            self.quotas.context.list(&list.kind, Detail::Metadata, &list.namespace).await?;
        self.quotas.replica.update(|replica, _| replica.listed(list, began, objects));
        Ok(())
    }
}
