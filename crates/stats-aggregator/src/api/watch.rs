//! Streams the policies that changed. It holds names and not figures, and reads only as fast as the
//! client takes them, so a slow client costs nothing more than a fast one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use purser_proto::stats::v1::{PolicyFilter, WatchPolicyStatsResponse};
use purser_service::Shutdown;
use purser_stats_core::{Micros, PolicyKey};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Interval, MissedTickBehavior};
use tonic::Status;

use super::error::ApiError;
use super::ranking::matching;
use super::render::{self, CHUNK, Detail};
use crate::store::Store;

const INTERVAL: Duration = Duration::from_secs(1);

struct Watch {
    store: Store,
    filter: PolicyFilter,
    ticks: Interval,
    last_reports: BTreeMap<Arc<PolicyKey>, Micros>,
    unsent: Vec<Arc<PolicyKey>>,
    shutdown: Shutdown,
    _slot: OwnedSemaphorePermit,
}

pub(super) fn changes(
    store: Store,
    filter: PolicyFilter,
    slot: OwnedSemaphorePermit,
    shutdown: Shutdown,
) -> BoxStream<'static, Result<WatchPolicyStatsResponse, Status>> {
    let mut ticks = tokio::time::interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let watch = Watch {
        store,
        filter,
        ticks,
        last_reports: BTreeMap::new(),
        unsent: Vec::new(),
        shutdown,
        _slot: slot,
    };
    let groups = stream::try_unfold(watch, async |mut watch| {
        let events = watch.next_events().await?;
        Ok::<_, Status>(Some((stream::iter(events).map(Ok), watch)))
    });
    groups.try_flatten().boxed()
}

impl Watch {
    async fn next_events(&mut self) -> Result<Vec<WatchPolicyStatsResponse>, ApiError> {
        if self.unsent.is_empty() {
            self.shutdown
                .run_until_cancelled(self.ticks.tick())
                .await
                .ok_or(ApiError::ShuttingDown)?;
            return self.find_changes().await;
        }
        let keys = self.unsent.drain(..CHUNK.min(self.unsent.len())).collect();
        let changed = render::read(&self.store, keys, Detail::Full).await?;
        Ok(changed
            .into_iter()
            .map(|stats| WatchPolicyStatsResponse { stats: Some(stats), removed: false })
            .collect())
    }

    /// Notes the policies to send, and returns the removals.
    async fn find_changes(&mut self) -> Result<Vec<WatchPolicyStatsResponse>, ApiError> {
        let policies = matching(&self.store, &self.filter).await?;
        let current = policies.into_iter().map(|policy| (policy.key, policy.last_report)).collect();
        let mut previous = std::mem::replace(&mut self.last_reports, current);
        let changed =
            self.last_reports.iter().filter(|(key, time)| previous.remove(*key) != Some(**time));
        self.unsent = changed.map(|(key, _)| key.clone()).collect();
        let removed = previous.keys().map(|key| render::name_only(key));
        Ok(removed
            .map(|stats| WatchPolicyStatsResponse { stats: Some(stats), removed: true })
            .collect())
    }
}
