//! Watches the Events that tell of violations. Every replica may, since the store counts each once.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Event;
use kube::Client;
use parking_lot::Mutex;
use purser_controller::{Collection, SpawnedInformer};
use purser_stats_core::DAY;
use purser_stats_core::history::Watermark;
use purser_stats_core::violations::{EVENT_REASONS, EventSighting};

use super::SourceSink;
use super::owners::Owners;

const COMMIT_EVERY: Duration = Duration::from_millis(500);
const MAX_WAITING_BYTES: usize = 32 << 20;
/// So that a flood in one namespace costs the others nothing.
const MAX_NAMESPACE_BYTES: usize = 4 << 20;

/// The latest state of each Event that has changed since the last commit, by its watermark's id.
#[derive(Default)]
struct Waiting {
    events: HashMap<i64, EventSighting>,
    bytes: usize,
    bytes_by_namespace: HashMap<String, usize>,
    has_overflowed: bool,
}

pub(super) struct EventWatcher {
    sink: SourceSink,
    owners: Owners,
    /// They keep nothing, and only feed `waiting`.
    informers: Vec<SpawnedInformer<()>>,
    waiting: Arc<Mutex<Waiting>>,
    overflowed_at: Option<Instant>,
}

impl Waiting {
    fn add(&mut self, event: EventSighting) {
        let ((namespace, bytes), id) = (event.size(), event.sighting.watermark.id);
        let more = bytes.saturating_sub(self.events.get(&id).map_or(0, |it| it.size().1));
        let own = self.bytes_by_namespace.get(namespace).copied().unwrap_or(0) + more;
        if self.bytes + more > MAX_WAITING_BYTES || own > MAX_NAMESPACE_BYTES {
            self.has_overflowed = true;
            return;
        }
        self.bytes += more;
        self.bytes_by_namespace.insert(namespace.into(), own);
        self.events.insert(id, event);
    }
}

impl EventWatcher {
    /// A watch for each reason spares us all of the cluster's other Events.
    pub(super) fn new(client: &Client, sink: SourceSink, gatekeepers: &str) -> Self {
        let waiting = Arc::new(Mutex::new(Waiting::default()));
        let informers = EVENT_REASONS.map(|reason| {
            let (cluster, gatekeepers, waiting) =
                (sink.cluster.clone(), gatekeepers.to_owned(), waiting.clone());
            let events = Collection::of::<Event>(client, None).fields(&format!("reason={reason}"));
            let parse = move |json: &str| {
                EventSighting::parse(json, &cluster, &gatekeepers)
                    .map_err(|_| "it is not an Event".to_owned())
            };
            SpawnedInformer::start(events.json_with(parse), move |event, _| {
                waiting.lock().add(event?);
                None
            })
        });
        Self {
            sink,
            owners: Owners::new(client.clone()),
            informers: informers.into(),
            waiting,
            overflowed_at: None,
        }
    }

    pub(super) async fn run(mut self, interval: Duration) -> Infallible {
        let (mut recorded_at, mut logged) = (None::<Instant>, None);
        loop {
            let problem = self.commit().await.err();
            if problem != logged || recorded_at.is_none_or(|it| it.elapsed() >= interval) {
                problem
                    .iter()
                    .filter(|_| problem != logged)
                    .for_each(|error| tracing::warn!(error, "Events cannot be read in full"));
                self.sink.record(problem.clone()).await;
                (recorded_at, logged) = (Some(Instant::now()), problem);
            }
            tokio::time::sleep(COMMIT_EVERY).await;
        }
    }

    async fn commit(&mut self) -> Result<(), String> {
        let mut problem = Ok(());
        for informer in &self.informers {
            problem = problem.and(informer.current().await.map(drop));
        }
        let Waiting { events, has_overflowed, .. } = std::mem::take(&mut *self.waiting.lock());
        self.overflowed_at = has_overflowed.then(Instant::now).or(self.overflowed_at);
        let mut events = Vec::from_iter(events.into_values());
        if !events.is_empty()
            && let Err(error) = self.store(&mut events).await
        {
            let mut waiting = self.waiting.lock();
            events.retain(|it| !waiting.events.contains_key(&it.sighting.watermark.id));
            events.into_iter().for_each(|event| waiting.add(event));
            return Err(error.to_string());
        }
        // For long enough to show as a gap.
        if self.overflowed_at.is_some_and(|it| it.elapsed() <= self.sink.term) {
            return Err("too many Events came at once, and some were left out".into());
        }
        problem
    }

    async fn store(
        &mut self,
        events: &mut Vec<EventSighting>,
    ) -> Result<(), crate::store::StoreError> {
        // An older one may have outlived its watermark, and would count again.
        let oldest = self.sink.store.now().await? - Watermark::KEPT + DAY;
        events.retain(|it| it.time() >= oldest);
        self.owners.resolve(events).await;
        let mut requests = HashSet::new();
        for event in events.iter_mut() {
            let is_further = event.request().is_some_and(|it| !requests.insert(it));
            event.sighting.violations.iter_mut().for_each(|it| it.is_further |= is_further);
        }
        // The history reaches back to the oldest, though what came after it may have expired.
        let watched = events
            .iter()
            .map(EventSighting::time)
            .min()
            .into_iter()
            .fold(self.sink.watched(), |it, time| it.at(time));
        self.sink
            .store
            .add_sightings(events.iter().map(|it| it.sighting.clone()).collect(), watched, None)
            .await
    }
}
