//! A cache that keeps itself up to date, with the fields that a controller uses from one kind.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use purser_kubernetes_core::{Cache, Change, ObjectKey, SyncState, WatchEvent};
use purser_service::Check;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::json::JsonListWatch;
use super::list_watch::{ListWatch, list_and_watch};

const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Informer<V> {
    cache: RwLock<Cache<V>>,
    state: watch::Sender<SyncState>,
    /// When the state last ceased to be current.
    outdated_at: Mutex<Option<Instant>>,
    /// The resourceVersion up to which every change has been reported.
    version: watch::Sender<u64>,
}

impl<V> Default for Informer<V> {
    fn default() -> Self {
        let (cache, state, outdated_at, version) = Default::default();
        Self { cache, state, outdated_at, version }
    }
}

impl<V: PartialEq> Informer<V> {
    /// Keeps the cache up to date for ever. `project` gets each version of an object with what it made
    /// of the one before, and returns what to keep. `on_change` is called, with no lock held, when
    /// that changes; also for deletes that happened while no watch was open.
    pub async fn run<S: ListWatch>(
        &self,
        source: S,
        mut project: impl FnMut(S::Object, Option<&V>) -> Option<V>,
        mut on_change: impl FnMut(Change<V>),
    ) -> Infallible {
        let mut state = SyncState::Loading;
        let on_event = |event, version: &str| {
            let (was_current, is_new_state) = (state.is_current(), state.advance(&event));
            self.apply(event, &mut project).into_iter().for_each(&mut on_change);
            if let Ok(version) = version.parse() {
                self.version.send_replace(version);
            }
            if was_current && !state.is_current() {
                *self.outdated_at.lock() = Some(Instant::now());
            }
            is_new_state.then(|| self.state.send_replace(state.clone()));
        };
        list_and_watch(source, on_event).await
    }

    fn apply<T>(
        &self,
        event: WatchEvent<(ObjectKey, T)>,
        project: impl FnOnce(T, Option<&V>) -> Option<V>,
    ) -> Vec<Change<V>> {
        match event {
            WatchEvent::Applied((key, object)) => {
                let value = project(object, self.get(&key).as_deref());
                return Vec::from_iter(self.cache.write().set(key, value));
            }
            WatchEvent::Deleted(key) => return Vec::from_iter(self.cache.write().set(key, None)),
            WatchEvent::ListDone | WatchEvent::NotInstalled => {
                return self.cache.write().finish_list();
            }
            WatchEvent::ListStarted => self.cache.write().start_list(),
            WatchEvent::Watching | WatchEvent::Failed(_) => {}
        }
        Vec::new()
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<V>> {
        self.cache.read().get(key).cloned()
    }

    /// Every value, in the order of the keys.
    pub fn all(&self) -> Vec<Arc<V>> {
        self.read(|cache| cache.values().cloned().collect())
    }

    /// Looks at the cache under its lock, so `view` must not wait.
    pub fn read<T>(&self, view: impl FnOnce(&Cache<V>) -> T) -> T {
        view(&self.cache.read())
    }

    pub fn state(&self) -> SyncState {
        self.state.borrow().clone()
    }

    /// Whether the cache is current, or was less than `grace` ago.
    pub fn was_current_within(&self, grace: Duration) -> bool {
        self.state.borrow().is_current()
            || self.outdated_at.lock().is_some_and(|at| at.elapsed() < grace)
    }

    pub fn subscribe(&self) -> watch::Receiver<SyncState> {
        self.state.subscribe()
    }

    /// Waits for a state of which `holds` is true.
    pub async fn until(&self, holds: impl FnMut(&SyncState) -> bool) {
        // The sender is ours, so this cannot fail.
        let _ = self.subscribe().wait_for(holds).await;
    }

    pub async fn synced(&self) {
        self.until(|state| *state == SyncState::Synced).await;
    }

    /// Waits until the cache is current, and meanwhile has a readiness check say what is in the way.
    pub async fn hold_back(&self, check: &Check) {
        self.until(|state| state.problem().map(|problem| check.fail(problem)).is_none()).await;
    }

    /// Waits until every change up to a resourceVersion of one of the kind's objects is reported.
    pub async fn reached(&self, version: u64) {
        let _ = self.version.subscribe().wait_for(|reached| *reached >= version).await;
    }
}

/// An informer on a task of its own, which ends when this is dropped.
pub struct SpawnedInformer<V> {
    informer: Arc<Informer<V>>,
    _task: AbortOnDropHandle<Infallible>,
}

impl<V: PartialEq + Send + Sync + 'static> SpawnedInformer<V> {
    pub fn start<T: Send + 'static>(
        source: JsonListWatch<T>,
        project: impl FnMut(T, Option<&V>) -> Option<V> + Send + 'static,
    ) -> Self {
        let informer = Arc::new(Informer::default());
        let running = informer.clone();
        let task = tokio::spawn(async move { running.run(source, project, drop).await });
        Self { informer, _task: AbortOnDropHandle::new(task) }
    }

    /// Every value, or why they are not known now. Waits a moment for the first list.
    pub async fn current(&self) -> Result<Vec<Arc<V>>, String> {
        let _ =
            timeout(FIRST_LIST_TIMEOUT, self.informer.until(|it| *it != SyncState::Loading)).await;
        self.informer.state().problem().map_or_else(|| Ok(self.informer.all()), |it| Err(it.into()))
    }
}
