//! The status of each ClusterQuota. It is for people: admission goes by the ledger.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use purser_controller::{Failure, call};
use serde_json::json;

use super::budgets::Budgets;
use super::conditions;
use super::nodes::NodeResources;
use crate::cluster_quota::resources::{
    self, API_VERSION, ClusterQuota, EFFECTIVE, FIELD_MANAGER, QUOTA_KIND, QuotaStatus, READY,
};
use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::webhook_config::{NotReady, WebhookStatus};

const WRITES_AT_ONCE_WHEN_STOPPING: usize = 16;

pub(super) struct StatusWriter<'a> {
    pub(super) quotas: &'a ClusterQuotas,
    pub(super) webhook: &'a WebhookStatus,
    pub(super) nodes: &'a NodeResources,
    pub(super) budgets: &'a Budgets,
}

impl StatusWriter<'_> {
    pub(super) async fn sync(&self, name: Arc<str>) -> Result<(), Failure> {
        let Some(quota) = self.quotas.get(&name).filter(|_| self.webhook.is_ours()) else {
            return Ok(());
        };
        let status = self.status(&quota);
        if status != quota.status {
            write(self.quotas, &quota, &status).await?;
        }
        Ok(())
    }

    fn status(&self, quota: &ClusterQuota) -> QuotaStatus {
        let ledger = self.quotas.ledger_of(&quota.name);
        let hard = ledger.limits().map_or(&quota.status.hard, |limits| &limits.hard).clone();
        let (used, reserved) = (ledger.used().clone(), ledger.reserved_amounts(None));
        let budget = self.budgets.get(quota);
        let conditions = [
            (READY, conditions::ready(self.quotas, quota, self.webhook, budget.is_some())),
            (EFFECTIVE, conditions::effective(self.quotas, quota, self.nodes)),
        ];
        let conditions =
            conditions.map(|(type_, new)| new.or_else(|| quota.condition(type_).cloned()));
        let queue = self.quotas.replica.read(|replica| match replica.view() {
            view if view.has_all_pods() => view.queue_status(&quota.name, None),
            _ => quota.status.queue.filter(|_| quota.queues()),
        });
        // What was spent must outlast a term that has not counted yet, and a spec that is invalid.
        let has_budget = quota.limits().is_none_or(|it| it.budget.is_some());
        QuotaStatus {
            queue,
            budget: budget.or_else(|| quota.status.budget.clone().filter(|_| has_budget)),
            summary: resources::summary(&used, &reserved, &hard),
            hard,
            used,
            reserved,
            namespace_count: ledger.members().count(),
            conditions: conditions
                .into_iter()
                .flatten()
                .chain(conditions::queueing(quota, self.webhook))
                .collect(),
        }
    }
}

/// Says in each quota that nothing enforces it any more.
pub(in crate::cluster_quota) async fn mark_stopped(quotas: &ClusterQuotas) -> kube::Result<()> {
    let mark = |quota: Arc<ClusterQuota>| async move {
        let stopped = Some(conditions::not_ready(&quota, NotReady::stopped()));
        let others = quota.status.conditions.iter().filter(|it| it.type_ != READY);
        let conditions = stopped.into_iter().chain(others.cloned()).collect();
        write(quotas, &quota, &QuotaStatus { conditions, ..quota.status.clone() }).await
    };
    stream::iter(quotas.all())
        .map(Ok)
        .try_for_each_concurrent(WRITES_AT_ONCE_WHEN_STOPPING, mark)
        .await
}

async fn write(
    quotas: &ClusterQuotas,
    quota: &ClusterQuota,
    status: &QuotaStatus,
) -> kube::Result<()> {
    // With the uid, this cannot land on a new quota of the same name.
    let metadata = json!({"name": quota.name, "uid": quota.uid});
    let applied = json!({"apiVersion": API_VERSION, "kind": QUOTA_KIND, "metadata": metadata, "status": status});
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let request = resources::requests().patch_subresource(
        "status",
        &quota.name,
        &params,
        &Patch::Apply(applied),
    );
    match call(quotas.client(), request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        written => written.map(drop),
    }
}
