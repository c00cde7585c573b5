//! Filters and sorts the policies of a list.

use std::collections::BTreeSet;

use purser_proto::stats::v1::{self, ListPolicyStatsRequest, PolicyFilter};
use purser_stats_core::{
    Cause, Count, DAY, Order, Policy, PolicyKey, Rank, Summary, Tally, Window,
};

use super::error::ApiError;
use super::periods::{Periods, Sums};
use super::range;
use super::render::CHUNK;
use crate::store::Store;

/// All of a list, in order.
#[derive(Default)]
pub(super) struct Ranking {
    pub(super) ranks: Vec<Rank>,
    /// For a range, the figures too, since they are costly to add up.
    pub(super) range: Option<(Periods, Sums)>,
    pub(super) damaged: Vec<String>,
    /// Policies that the filter by namespace left out, though they may have refused there.
    undecided: usize,
}

fn matches(filter: &PolicyFilter, key: &PolicyKey) -> bool {
    key.name.contains(&filter.name_contains)
        && filter.engine.as_ref().is_none_or(|engine| *key.engine == **engine)
        && filter.cluster.as_ref().is_none_or(|cluster| *key.cluster == **cluster)
}

pub(super) async fn matching(
    store: &Store,
    filter: &PolicyFilter,
) -> Result<Vec<Policy>, ApiError> {
    let mut policies = store.policies().await?;
    policies.retain(|policy| matches(filter, &policy.key));
    Ok(policies)
}

impl Ranking {
    pub(super) async fn of(
        store: &Store,
        request: &ListPolicyStatsRequest,
    ) -> Result<Self, ApiError> {
        let mut ranking = Self::default();
        match request.range {
            Some(asked) => ranking.rank_range(store, request, asked).await?,
            None => ranking.rank_totals(store, request).await?,
        }
        ranking.ranks.sort_unstable();
        Ok(ranking)
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let undecided = (self.undecided > 0).then(|| {
            format!(
                "{} more policies refused requests whose namespace is not known",
                self.undecided
            )
        });
        self.range
            .iter()
            .flat_map(|(periods, _)| periods.coverage.notes.clone())
            .chain(undecided)
            .collect()
    }

    async fn rank_totals(
        &mut self,
        store: &Store,
        request: &ListPolicyStatsRequest,
    ) -> Result<(), ApiError> {
        let ((order, cause, window), namespace) =
            (sorting(request)?, &request.blocked_in_namespace);
        let mut policies = matching(store, &request.filter.clone().unwrap_or_default()).await?;
        policies.retain(|it| order.includes(&it.key));
        let keys = Vec::from_iter(policies.iter().map(|it| it.key.clone()));
        let (compared, total) = ((cause, window), (cause, Window::Total));
        let parts = if namespace.is_empty() || compared == total {
            vec![compared]
        } else {
            vec![compared, total]
        };
        if order == Order::Name && namespace.is_empty() {
            self.ranks.extend(keys.into_iter().map(|key| order.rank(key, None)));
        } else {
            for chunk in keys.chunks(CHUNK) {
                for reading in store.read(chunk.into(), parts.clone()).await? {
                    let key = &reading.policy.key;
                    if self.has_blocked_in(namespace, key, reading.part(total)) {
                        self.ranks.push(
                            order.rank(key.clone(), reading.part(compared).map(|it| &it.figures)),
                        );
                    }
                }
            }
        }
        // A policy that is lost altogether matches no filter, so for a week every list tells of it.
        let (nameless, lately) = (Policy::damaged(0), store.now().await? - 7 * DAY);
        let damage = store.damage().await?.into_iter().filter(|it| {
            let lost = Some(&nameless).filter(|_| it.found > lately);
            policies.iter().chain(lost).any(|policy| it.affects_totals(policy))
        });
        self.damaged = BTreeSet::from_iter(damage.map(|it| it.what)).into_iter().collect();
        Ok(())
    }

    async fn rank_range(
        &mut self,
        store: &Store,
        request: &ListPolicyStatsRequest,
        asked: v1::TimeRange,
    ) -> Result<(), ApiError> {
        let ((order, cause, window), filter) =
            (sorting(request)?, request.filter.clone().unwrap_or_default());
        if window != Window::Total {
            return Err(ApiError::Argument("window: cannot be given with a range"));
        }
        let mut periods =
            Periods::covering(store, range::from_message(asked)?, filter.cluster.as_deref())
                .await?;
        let sums =
            periods.sum_all(store, |key| matches(&filter, key) && order.includes(key)).await?;
        for (key, sums) in &sums {
            let sum = &sums[cause as usize];
            if self.has_blocked_in(&request.blocked_in_namespace, key, Some(sum)) {
                self.ranks.push(order.rank(key.clone(), Some(&sum.figures)));
            }
        }
        self.damaged.clone_from(&periods.damaged);
        self.range = Some((periods, sums));
        Ok(())
    }

    /// True for no namespace.
    fn has_blocked_in(&mut self, namespace: &str, key: &PolicyKey, tally: Option<&Tally>) -> bool {
        let Some(tally) = tally.filter(|_| !namespace.is_empty()) else {
            return namespace.is_empty();
        };
        let blocked = Summary::new(key, &tally.figures, &tally.figures).count(Count::Blocked);
        let known = tally.namespaces_of(Count::Blocked, blocked);
        let is_known = known.iter().any(|it| it.0 == namespace);
        self.undecided += usize::from(
            !is_known && known.iter().fold(blocked, |left, it| left.saturating_sub(it.1)) > 0,
        );
        is_known
    }
}

fn sorting(request: &ListPolicyStatsRequest) -> Result<(Order, Cause, Window), ApiError> {
    let order = match v1::Order::try_from(request.order) {
        Ok(v1::Order::Unspecified | v1::Order::Name) => Order::Name,
        Ok(v1::Order::Slowest) => Order::Slowest,
        Ok(v1::Order::MostBlocking) => Order::Most(Count::Blocked),
        Ok(v1::Order::MostWarning) => Order::Most(Count::Warned),
        Ok(v1::Order::MostAuditing) => Order::Most(Count::Audited),
        Err(_) => return Err(ApiError::Argument("order: is not a known value")),
    };
    let window = match v1::Window::try_from(request.window) {
        Ok(v1::Window::Unspecified | v1::Window::Total) => Window::Total,
        Ok(v1::Window::LastFiveMinutes) => Window::LastFiveMinutes,
        Ok(v1::Window::LastHour) => Window::LastHour,
        Err(_) => return Err(ApiError::Argument("window: is not a known value")),
    };
    let cause = v1::Cause::try_from(request.cause)
        .map_err(|_| ApiError::Argument("cause: is not a known value"))?;
    Ok((order, super::stat::cause(cause), window))
}
