//! Lists a kind and watches it for ever. kube's watcher does the same, but does not say when a
//! broken watch works again, and a service must know that to report on it.

use std::convert::Infallible;
use std::fmt::Debug;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent as Wire, WatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

const PAGE_SIZE: u32 = 500;
const WATCH_SECONDS: u32 = 60;
/// The server ends each watch in time, so one that outlasts this has gone silent.
const SILENT_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const REFUSAL_COMES_WITHIN: Duration = Duration::from_millis(250);
const GONE: u16 = 410;

#[derive(Debug)]
pub enum WatchEvent<K> {
    /// May come again before `ListDone`, if the list fails.
    ListStarted,
    /// An object from the list or the watch.
    Applied(K),
    Deleted(K),
    ListDone,
    /// A watch is open, so events flow.
    Watching,
    /// It is tried again after a pause.
    Failed(kube::Error),
}

/// The pause between tries: 200 ms doubling to 5 s, with jitter. The cap is low so that a kind is
/// picked up soon after its CRD or its RBAC appears.
#[derive(Debug, Default)]
pub struct WatchBackoff {
    failures: u32,
}

impl WatchBackoff {
    pub async fn pause(&mut self) {
        let longest =
            (Duration::from_millis(200) * (1 << self.failures)).min(Duration::from_secs(5));
        self.failures = (self.failures + 1).min(5);
        sleep(longest.mul_f64(rand::random_range(0.5..1.0))).await;
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Of `selectors`, only the label and field selectors are used. Lists are consistent reads.
pub async fn list_and_watch<K>(
    api: Api<K>,
    selectors: ListParams,
    mut on_event: impl FnMut(WatchEvent<K>),
) -> Infallible
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let mut backoff = WatchBackoff::default();
    let mut position: Option<String> = None;
    loop {
        let began = Instant::now();
        let outcome = match &mut position {
            None => {
                list(&api, &selectors, &mut on_event).await.map(|listed| position = Some(listed))
            }
            Some(version) => {
                let outcome =
                    timeout(SILENT_AFTER, watch(&api, &selectors, version, &mut on_event)).await;
                // Only a watch that lasted shows health; one that ends at once must not spin.
                if began.elapsed() > Duration::from_secs(1) {
                    backoff.reset();
                } else if matches!(outcome, Ok(Ok(()))) {
                    backoff.pause().await;
                }
                outcome
                    .unwrap_or_else(|_| Err(kube::Error::Service("the watch went silent".into())))
            }
        };
        let Err(error) = outcome else { continue };
        let code = match &error {
            kube::Error::Api(status) => Some(status.code),
            _ => None,
        };
        // Resuming would meet the same undecodable event, or a version that the server lacks.
        if matches!(code, Some(GONE | 404 | 504)) || matches!(error, kube::Error::SerdeError(_)) {
            position = None;
        }
        if code != Some(GONE) {
            on_event(WatchEvent::Failed(error));
        }
        backoff.pause().await;
    }
}

async fn list<K>(
    api: &Api<K>,
    selectors: &ListParams,
    on_event: &mut impl FnMut(WatchEvent<K>),
) -> kube::Result<String>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    on_event(WatchEvent::ListStarted);
    let mut params = ListParams {
        label_selector: selectors.label_selector.clone(),
        field_selector: selectors.field_selector.clone(),
        limit: Some(PAGE_SIZE),
        ..ListParams::default()
    };
    loop {
        let page = api.list(&params).await?;
        page.items.into_iter().for_each(|object| on_event(WatchEvent::Applied(object)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            on_event(WatchEvent::ListDone);
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

async fn watch<K>(
    api: &Api<K>,
    selectors: &ListParams,
    version: &mut String,
    on_event: &mut impl FnMut(WatchEvent<K>),
) -> kube::Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let params = WatchParams {
        label_selector: selectors.label_selector.clone(),
        field_selector: selectors.field_selector.clone(),
        timeout: Some(WATCH_SECONDS),
        ..WatchParams::default()
    };
    let mut events = std::pin::pin!(api.watch(&params, version).await?);
    let mut confirmed = false;
    loop {
        // A refusal arrives as the first item of the stream, so an open stream proves nothing yet.
        let patience = if confirmed { SILENT_AFTER } else { REFUSAL_COMES_WITHIN };
        match timeout(patience, events.try_next()).await.ok().transpose()? {
            None => {}
            Some(None) => return Ok(()),
            Some(Some(Wire::Error(status))) => return Err(kube::Error::Api(status)),
            Some(Some(Wire::Bookmark(bookmark))) => *version = bookmark.metadata.resource_version,
            Some(Some(Wire::Added(object) | Wire::Modified(object))) => {
                advance(version, &object);
                on_event(WatchEvent::Applied(object));
            }
            Some(Some(Wire::Deleted(object))) => {
                advance(version, &object);
                on_event(WatchEvent::Deleted(object));
            }
        }
        if !std::mem::replace(&mut confirmed, true) {
            on_event(WatchEvent::Watching);
        }
    }
}

fn advance(version: &mut String, object: &impl Resource) {
    if let Some(newer) = &object.meta().resource_version {
        version.clone_from(newer);
    }
}
