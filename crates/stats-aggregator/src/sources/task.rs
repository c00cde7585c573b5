//! Reads one source at each interval, on the one replica that holds its lease.

use std::sync::Arc;
use std::time::Duration;

use purser_service::Shutdown;
use purser_stats_core::{KyvernoPolicies, Lease, Source, Statuses};
use tokio::time::MissedTickBehavior;

use super::apiserver::ApiServers;
use super::gatekeeper::GatekeeperEvents;
use super::inventory::Inventory;
use super::kyverno::KyvernoPods;
use super::roster::Roster;
use super::{Feed, Round};

const TARGET_STATES: [&str; 2] = ["expected", "reached"];

pub(super) enum Reader {
    ApiServers(Box<ApiServers>),
    KyvernoPods(Box<KyvernoPods>),
    /// The points come by themselves.
    KyvernoPushes,
    GatekeeperEvents(GatekeeperEvents),
}

pub(super) struct Task {
    pub(super) feed: Feed,
    pub(super) lease: Lease,
    pub(super) reader: Reader,
    pub(super) inventory: Inventory,
    pub(super) roster: Roster,
    /// The last round's, so that it is logged once.
    pub(super) problem: Option<String>,
}

impl Task {
    pub(super) async fn run(mut self, interval: Duration, shutdown: Shutdown) {
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let rounds = async {
            loop {
                ticks.tick().await;
                match self.round().await {
                    Some(round) => self.show(round),
                    None => self.stand_by(),
                }
            }
        };
        shutdown.run_until_cancelled(rounds).await;
        // Spares the next replica the wait. If this fails, the lease runs out by itself.
        let _ = self.feed.store.take_lease(self.lease.released()).await;
    }

    /// `None` while another replica reads the source.
    async fn round(&mut self) -> Option<Round> {
        // Every replica takes pushes, and needs the policies' settings for them.
        let census = self.inventory.census().await.map(Arc::new);
        if let Ok(census) = &census {
            self.feed.policies.send_replace(census.clone());
        }
        self.feed.census_tried.cancel();
        match self.feed.store.take_lease(self.lease).await {
            Ok(true) => {}
            Ok(false) => return None,
            Err(error) => return Some(Round::failed(error.to_string())),
        }
        let mut round = match &mut self.reader {
            Reader::ApiServers(servers) => servers.read(&self.feed).await,
            Reader::KyvernoPods(pods) => pods.read(&self.feed).await,
            Reader::KyvernoPushes => listen(&self.feed).await,
            Reader::GatekeeperEvents(events) => events.read(&self.feed).await,
        };
        if !matches!(self.reader, Reader::KyvernoPushes) {
            self.feed.record(round.problem.clone()).await;
        }
        let tended = self.tend(census, round.reached > 0).await;
        round.problem = round.problem.or(tended.err());
        Some(round)
    }

    async fn tend(
        &mut self,
        census: Result<Arc<KyvernoPolicies>, String>,
        is_heard: bool,
    ) -> Result<(), String> {
        let census = census.map_err(|error| format!("cannot list its policies: {error}"))?;
        self.roster.tend(&self.feed, &census, is_heard).await.map_err(|error| error.to_string())
    }

    fn show(&mut self, Round { expected, reached, problem }: Round) {
        let (source, meters) = (self.feed.source.name(), &self.feed.meters);
        let outcome = if problem.is_none() { "success" } else { "failure" };
        meters.up.with_label_values(&[source]).set(problem.is_none().into());
        for (state, count) in TARGET_STATES.into_iter().zip([expected, reached]) {
            meters.targets.with_label_values(&[source, state]).set(count as i64);
        }
        meters.rounds.with_label_values(&[source, outcome]).inc();
        match &problem {
            _ if problem == self.problem => {}
            Some(error) => tracing::warn!(source, error, "a source cannot be read in full"),
            None => tracing::info!(source, "a source is back"),
        }
        self.problem = problem;
    }

    fn stand_by(&mut self) {
        let (source, meters) = (self.feed.source.name(), &self.feed.meters);
        // These fail only if the series is gone already.
        let _ = meters.up.remove_label_values(&[source]);
        for state in TARGET_STATES {
            let _ = meters.targets.remove_label_values(&[source, state]);
        }
        meters.rounds.with_label_values(&[source, "standby"]).inc();
        self.roster.forget();
    }
}

/// Pushes record their own arrival, on whichever replica. This records only their silence.
async fn listen(feed: &Feed) -> Round {
    const SILENCE: &str = "no push has come lately; check Kyverno's collector, port and token";
    let (cluster, term) = (feed.cluster.clone(), feed.term);
    let is_heard = feed.store.change_statuses(move |statuses: &mut Statuses, now| {
        let is_heard = statuses.is_up(&cluster, Source::KyvernoPush, now);
        if !is_heard {
            statuses.record(&cluster, Source::KyvernoPush, Some(SILENCE), term, now);
        }
        is_heard
    });
    match is_heard.await {
        Ok(true) => Round::WHOLE,
        Ok(false) => Round::failed(SILENCE.into()),
        Err(error) => Round::failed(error.to_string()),
    }
}
