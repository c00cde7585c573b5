//! A shared, self-updating copy of the fields that a controller uses from one kind.

use std::convert::Infallible;
use std::fmt::{self, Debug};
use std::sync::Arc;

use kube::api::ListParams;
use kube::{Api, Resource, ResourceExt};
use parking_lot::RwLock;
use purser_service::{Check, error_chain};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{Change, Mirror, WatchEvent, list_and_watch};

/// Sorts by namespace, then name. The namespace of a cluster-scoped object is empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self::new(
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        )
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(formatter, "{}", self.name),
            namespace => write!(formatter, "{namespace}/{}", self.name),
        }
    }
}

impl Debug for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.to_string(), formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CacheState {
    /// A whole list has been read at least once. An outage does not take this back.
    pub synced: bool,
    /// Why the cache is not being updated now.
    pub error: Option<String>,
    /// The error is that the server has no such kind.
    pub kind_missing: bool,
}

pub struct Cache<V> {
    objects: Arc<RwLock<Mirror<ObjectKey, Arc<V>>>>,
    state: watch::Sender<CacheState>,
    /// The resourceVersion up to which every change has been reported.
    version: watch::Sender<u64>,
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self {
            objects: self.objects.clone(),
            state: self.state.clone(),
            version: self.version.clone(),
        }
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self {
            objects: Arc::default(),
            state: watch::Sender::default(),
            version: watch::Sender::default(),
        }
    }
}

impl<V: PartialEq> Cache<V> {
    /// Keeps the cache up to date for ever. `project` picks the fields to keep, or `None` to leave
    /// an object out. `on_change` is called, with no lock held, when those fields change; also for
    /// deletes that happened while no watch was open.
    ///
    /// For a kind that users can write freely, watch [`Tolerant`](crate::Tolerant) or a type of few
    /// fields, so that one object cannot stall the rest.
    pub async fn follow<K>(
        &self,
        api: Api<K>,
        selectors: ListParams,
        mut project: impl FnMut(K) -> Option<V>,
        mut on_change: impl FnMut(Change<ObjectKey, Arc<V>>),
    ) -> Infallible
    where
        K: Resource + Clone + Debug + DeserializeOwned,
    {
        let (resource, mut is_listing) = (api.resource_url().to_owned(), false);
        list_and_watch(api, selectors, |event| match event {
            WatchEvent::ListStarted => {
                is_listing = true;
                self.objects.write().begin_list();
            }
            WatchEvent::Applied(object) => {
                let (key, version) = (ObjectKey::of(&object), object.resource_version());
                self.store(key, project(object)).into_iter().for_each(&mut on_change);
                self.set_version(version.filter(|_| !is_listing));
            }
            WatchEvent::Deleted(object) => {
                self.store(ObjectKey::of(&object), None).into_iter().for_each(&mut on_change);
                self.set_version(object.resource_version());
            }
            WatchEvent::ListDone(version) => {
                is_listing = false;
                let missed = self.objects.write().finish_list();
                missed.into_iter().for_each(&mut on_change);
                self.set_version(Some(version));
                self.set_working();
            }
            WatchEvent::Watching => self.set_working(),
            WatchEvent::Failed(error) => {
                self.set_failing(&resource, &error);
                if self.state().kind_missing {
                    // Its objects went with it, and no list will ever say so.
                    let gone = std::mem::take(&mut *self.objects.write()).into_deletes();
                    gone.into_iter().for_each(&mut on_change);
                }
            }
        })
        .await
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<V>> {
        self.objects.read().get(key).cloned()
    }

    /// Looks at all entries under the lock; `view` must not wait.
    pub fn read<T>(&self, view: impl FnOnce(&Mirror<ObjectKey, Arc<V>>) -> T) -> T {
        view(&self.objects.read())
    }

    pub fn state(&self) -> CacheState {
        self.state.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<CacheState> {
        self.state.subscribe()
    }

    pub async fn synced(&self) {
        // The sender is ours, so this cannot fail.
        let _ = self.subscribe().wait_for(|state| state.synced).await;
    }

    /// Waits until every change up to a resourceVersion of one of the kind's objects is reported.
    pub async fn reached(&self, version: u64) {
        let _ = self.version.subscribe().wait_for(|reached| *reached >= version).await;
    }

    /// Like [`synced`](Self::synced), and meanwhile makes `check` say what is in the way.
    pub async fn pass_when_synced(&self, check: Check) {
        let mut states = self.subscribe();
        let _ = states
            .wait_for(|state| {
                check.fail(state.error.as_deref().unwrap_or("listing"));
                state.synced
            })
            .await;
        check.pass();
    }

    fn store(&self, key: ObjectKey, value: Option<V>) -> Option<Change<ObjectKey, Arc<V>>> {
        let mut objects = self.objects.write();
        match value {
            Some(value) => objects.apply(key, Arc::new(value)),
            None => objects.delete(&key),
        }
    }

    fn set_version(&self, version: Option<String>) {
        if let Some(version) = version.and_then(|it| it.parse().ok()) {
            self.version.send_replace(version);
        }
    }

    fn set_working(&self) {
        self.set_state(CacheState { synced: true, ..CacheState::default() });
    }

    fn set_failing(&self, resource: &str, error: &kube::Error) {
        let kind_missing = matches!(error, kube::Error::Api(status) if status.code == 404);
        let error = error_chain(error);
        if !self.set_state(CacheState { error: Some(error.clone()), kind_missing, ..self.state() })
        {
            return;
        }
        if kind_missing {
            tracing::info!(resource, "this kind is not installed; waiting for it");
        } else {
            tracing::warn!(resource, error, "cannot watch; retrying");
        }
    }

    fn set_state(&self, new: CacheState) -> bool {
        self.state.send_if_modified(|state| std::mem::replace(state, new.clone()) != new)
    }
}
