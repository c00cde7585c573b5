//! Reads one source at each interval, on the one replica that holds its lease.

use std::sync::Arc;
use std::time::Duration;

use purser_service::Shutdown;
use purser_stats_core::{KnownPolicies, Source, SourceLease, Statuses};
use tokio::time::MissedTickBehavior;

use super::SourceSink;
use super::apiserver::ApiServers;
use super::gatekeeper::GatekeeperEvents;
use super::kyverno::KyvernoPods;
use super::lister::PolicyLister;
use super::pruner::PolicyPruner;
use super::round::SourceRound;

const TARGET_STATES: [&str; 2] = ["expected", "reached"];

pub(super) enum Reader {
    ApiServers(Box<ApiServers>),
    KyvernoPods(Box<KyvernoPods>),
    /// The points come by themselves.
    KyvernoPushes,
    GatekeeperEvents(GatekeeperEvents),
}

pub(super) struct Task {
    pub(super) sink: SourceSink,
    pub(super) lease: SourceLease,
    pub(super) reader: Reader,
    pub(super) lister: PolicyLister,
    pub(super) pruner: PolicyPruner,
    /// The last round's problem, kept so that it is logged once.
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
        let _ = self.sink.store.take_lease(self.lease.released()).await;
    }

    /// `None` while another replica reads the source.
    async fn round(&mut self) -> Option<SourceRound> {
        // Every replica takes pushes, and needs the policies' settings for them.
        let known = self.lister.list_policies().await.map(Arc::new);
        if let Ok(known) = &known {
            self.sink.policies.send_replace(known.clone());
        }
        self.sink.policies_listed.cancel();
        match self.sink.store.take_lease(self.lease).await {
            Ok(true) => {}
            Ok(false) => return None,
            Err(error) => return Some(SourceRound::failed(error.to_string())),
        }
        let mut round = match &mut self.reader {
            Reader::ApiServers(servers) => servers.read(&self.sink).await,
            Reader::KyvernoPods(pods) => pods.read(&self.sink).await,
            Reader::KyvernoPushes => listen(&self.sink).await,
            Reader::GatekeeperEvents(events) => events.read(&self.sink).await,
        };
        if !matches!(self.reader, Reader::KyvernoPushes) {
            self.sink.record(round.problem.clone()).await;
        }
        let reconciled = self.reconcile(known, round.reached > 0).await;
        round.problem = round.problem.or(reconciled.err());
        Some(round)
    }

    async fn reconcile(
        &mut self,
        known: Result<Arc<KnownPolicies>, String>,
        is_heard: bool,
    ) -> Result<(), String> {
        let known = known.map_err(|error| format!("cannot list its policies: {error}"))?;
        self.pruner.reconcile(&self.sink, &known, is_heard).await.map_err(|error| error.to_string())
    }

    fn show(&mut self, SourceRound { expected, reached, problem }: SourceRound) {
        let (source, metrics) = (self.sink.source.name(), &self.sink.metrics);
        let outcome = if problem.is_none() { "success" } else { "failure" };
        metrics.up.with_label_values(&[source]).set(problem.is_none().into());
        for (state, count) in TARGET_STATES.into_iter().zip([expected, reached]) {
            metrics.targets.with_label_values(&[source, state]).set(count as i64);
        }
        metrics.rounds.with_label_values(&[source, outcome]).inc();
        match &problem {
            _ if problem == self.problem => {}
            Some(error) => tracing::warn!(source, error, "a source cannot be read in full"),
            None => tracing::info!(source, "a source is back"),
        }
        self.problem = problem;
    }

    fn stand_by(&mut self) {
        let (source, metrics) = (self.sink.source.name(), &self.sink.metrics);
        // These fail only if the series is gone already.
        let _ = metrics.up.remove_label_values(&[source]);
        for state in TARGET_STATES {
            let _ = metrics.targets.remove_label_values(&[source, state]);
        }
        metrics.rounds.with_label_values(&[source, "standby"]).inc();
        self.pruner.forget();
    }
}

/// Pushes record their own arrival, on whichever replica. This records only their silence.
async fn listen(sink: &SourceSink) -> SourceRound {
    const SILENCE: &str = "no push has come lately; check Kyverno's collector, port and token";
    let (cluster, term) = (sink.cluster.clone(), sink.term);
    let is_heard = sink.store.change_statuses(move |statuses: &mut Statuses, now| {
        let is_heard = statuses.is_up(&cluster, Source::KyvernoPush, now);
        if !is_heard {
            statuses.record(&cluster, Source::KyvernoPush, Some(SILENCE), term, now);
        }
        is_heard
    });
    match is_heard.await {
        Ok(true) => SourceRound::WHOLE,
        Ok(false) => SourceRound::failed(SILENCE.into()),
        Err(error) => SourceRound::failed(error.to_string()),
    }
}
