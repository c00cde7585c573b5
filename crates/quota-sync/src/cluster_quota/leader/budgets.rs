//! Counts each budget once a second. The hours go into the quota's status, and which of them are spent
//! into its ledger.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use purser_quota_core::metering::BudgetStatus;
use tokio::time::sleep;

use crate::cluster_quota::resources::ClusterQuota;
use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::work_queues::WorkQueues;
use crate::context::unix_seconds;

/// Hours that are being spent are stored this often, or less often if that would take over five writes a second.
const STORE_SECONDS: i64 = 10;
const WRITES_A_SECOND: i64 = 5;
/// A restart marks the time since the last write as unseen, so even an idle budget is written.
const IDLE_STORE_SECONDS: i64 = 180;

struct Counted {
    latest: BudgetStatus,
    /// What the status should hold. It changes less often, since each change is a write.
    published: BudgetStatus,
}

/// By the uid of the quota.
#[derive(Default)]
pub(super) struct Budgets(Mutex<HashMap<String, Counted>>);

impl Budgets {
    /// `None` until this term has counted the budget of the present spec.
    pub(super) fn get(&self, quota: &ClusterQuota) -> Option<BudgetStatus> {
        let (all, budget) = (self.0.lock(), quota.limits()?.budget.as_ref()?);
        all.get(&quota.uid).map(|it| it.published.clone()).filter(|it| it.budget == *budget)
    }

    pub(super) async fn count(&self, quotas: &ClusterQuotas, queues: &WorkQueues) -> Infallible {
        quotas.has_had_quota().await;
        let mut had_problem = false;
        loop {
            sleep(Duration::from_secs(1)).await;
            let mut budgeted = quotas.all();
            budgeted.retain(|it| it.limits().is_some_and(|it| it.budget.is_some()));
            let has_problem = quotas.context.meter.read(|it| it.problem().is_some());
            let (mut all, interval) =
                (self.0.lock(), STORE_SECONDS.max(budgeted.len() as i64 / WRITES_A_SECOND));
            let mut before = std::mem::take(&mut *all);
            for quota in budgeted {
                let old = before.remove(&quota.uid);
                let last = old.as_ref().map(|it| &it.latest).or(quota.status.budget.as_ref());
                let latest = advance(quotas, &quota, last);
                let is_due = latest.as_ref().is_some_and(|new| {
                    old.as_ref().is_none_or(|it| is_due(&it.published, new, interval))
                });
                (is_due || has_problem != had_problem)
                    .then(|| queues.statuses.add(quota.name.as_str().into()));
                let counted = match (latest, old) {
                    (Some(latest), Some(old)) if !is_due => Some(Counted { latest, ..old }),
                    (Some(latest), _) => {
                        Some(Counted { published: latest.clone().rounded(), latest })
                    }
                    (None, old) => old,
                };
                all.extend(counted.map(|it| (quota.uid.clone(), it)));
            }
            had_problem = has_problem;
        }
    }
}

fn advance(
    quotas: &ClusterQuotas,
    quota: &ClusterQuota,
    last: Option<&BudgetStatus>,
) -> Option<BudgetStatus> {
    quotas.replica.update(|replica, _| {
        let view = Some(replica.view()).filter(|it| it.has_all_namespaces())?;
        let (limits, namespaces) = (quota.limits()?, Vec::from_iter(view.selected(&quota.name)));
        let next = quotas
            .context
            .meter
            .read(|it| BudgetStatus::advance(last, limits, &namespaces, it, unix_seconds()))?;
        replica.set_exhausted(&quota.name, next.to_exhausted());
        Some(next)
    })
}

fn is_due(published: &BudgetStatus, latest: &BudgetStatus, interval: i64) -> bool {
    let outline = |it: &BudgetStatus| {
        (it.budget.clone(), it.period_end, it.exhausted.clone(), it.runs_out_at.len())
    };
    let is_spending = latest.clone().rounded().spent != published.spent;
    let age = latest.counted_until.as_second() - published.counted_until.as_second();
    outline(published) != outline(latest)
        || age >= if is_spending { interval } else { interval.max(IDLE_STORE_SECONDS) }
}
