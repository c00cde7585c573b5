//! A cache that follows one kind for as long as it is kept.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::{Api, Resource};
use purser_controller::Cache;
use serde::de::DeserializeOwned;
use tokio_util::task::AbortOnDropHandle;

const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Follower<V> {
    cache: Cache<V>,
    _task: AbortOnDropHandle<Infallible>,
}

impl<V: PartialEq + Send + Sync + 'static> Follower<V> {
    pub(super) fn start<K>(
        api: Api<K>,
        selectors: ListParams,
        project: impl FnMut(K) -> Option<V> + Send + 'static,
    ) -> Self
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let cache = Cache::default();
        let following = cache.clone();
        let task = async move { following.follow(api, selectors, project, drop).await };
        Self { cache, _task: AbortOnDropHandle::new(tokio::spawn(task)) }
    }

    /// Everything that exists, or why that is not known now.
    pub(super) async fn current(&self) -> Result<Vec<Arc<V>>, String> {
        let mut states = self.cache.subscribe();
        let listed = states.wait_for(|state| state.synced || state.error.is_some());
        tokio::time::timeout(FIRST_LIST_TIMEOUT, listed).await.map(drop).map_err(|_| "listing")?;
        if let Some(error) = self.cache.state().error {
            return Err(error);
        }
        Ok(self.cache.read(|objects| objects.range(..).map(|(_, value)| value.clone()).collect()))
    }
}
