//! Lists a kind and watches it for ever. kube's watcher does the same, but does not say when a
//! broken watch works again, and a service must know that to report on it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::ListParams;
use kube::core::ListMeta;
use tokio::time::{Instant, sleep, timeout};

/// Far more than a name of 253 bytes needs, and less than a URL may hold.
const MAX_TOKEN_BYTES: usize = 4096;
const WATCH_SECONDS: u32 = 60;
/// The server ends each watch in time, so one that outlasts this has gone silent.
const SILENT_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const REFUSAL_COMES_WITHIN: Duration = Duration::from_millis(250);
const GONE: u16 = 410;

#[derive(Debug)]
pub enum WatchEvent<K> {
    /// May come again before `ListDone`, if the list fails or starts over.
    ListStarted,
    /// An object from the list or the watch.
    Applied(K),
    Deleted(K),
    /// With the version of the list.
    ListDone(String),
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

/// One way to read a kind. [`JsonSource`](crate::JsonSource) is the usual one.
pub trait Source {
    type Object;
    const PAGE_SIZE: u32 = 500;

    /// Reads the page of a consistent list that `paging` names, and returns the list's metadata.
    fn page(
        &self,
        paging: ListParams,
        on_object: impl FnMut(Self::Object),
    ) -> impl Future<Output = kube::Result<ListMeta>>;

    /// Opens a watch, with bookmarks, that the server ends after `seconds`.
    fn watch(
        &self,
        version: String,
        seconds: u32,
    ) -> impl Future<Output = kube::Result<impl Stream<Item = kube::Result<Watched<Self::Object>>>>>;
}

/// The version that a watch has reached, and the change that took it there unless a bookmark did.
pub type Watched<K> = (Option<String>, Option<WatchEvent<K>>);

/// Lists, watches, and lists again whenever the watch cannot go on.
pub async fn follow<S: Source>(
    source: &S,
    mut on_event: impl FnMut(WatchEvent<S::Object>),
) -> Infallible {
    let mut backoff = WatchBackoff::default();
    let mut position: Option<String> = None;
    loop {
        let began = Instant::now();
        let outcome = match &mut position {
            None => list(source, &mut on_event).await.map(|listed| position = Some(listed)),
            Some(version) => {
                let outcome = timeout(SILENT_AFTER, watch(source, version, &mut on_event)).await;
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

/// Reads one consistent list, and returns its version.
pub async fn list<S: Source>(
    source: &S,
    on_event: &mut impl FnMut(WatchEvent<S::Object>),
) -> kube::Result<String> {
    on_event(WatchEvent::ListStarted);
    let (mut paging, mut tokens) = (ListParams::default().limit(S::PAGE_SIZE), HashSet::new());
    loop {
        let page = source.page(paging, |object| on_event(WatchEvent::Applied(object))).await?;
        let Some(token) = page.continue_.filter(|token| !token.is_empty()) else {
            let version = page.resource_version.unwrap_or_default();
            on_event(WatchEvent::ListDone(version.clone()));
            return Ok(version);
        };
        // A token holds its page's last name. Some kinds take names that are too long for a URL,
        // or that are not UTF-8 and so lead back to an earlier page.
        paging = if token.len() <= MAX_TOKEN_BYTES && tokens.insert(token.clone()) {
            ListParams::default().limit(S::PAGE_SIZE).continue_token(&token)
        } else {
            on_event(WatchEvent::ListStarted);
            ListParams::default()
        };
    }
}

async fn watch<S: Source>(
    source: &S,
    version: &mut String,
    on_event: &mut impl FnMut(WatchEvent<S::Object>),
) -> kube::Result<()> {
    let mut events = std::pin::pin!(source.watch(version.clone(), WATCH_SECONDS).await?);
    let mut confirmed = false;
    loop {
        // A refusal arrives as the first item of the stream, so an open stream proves nothing yet.
        let time_limit = if confirmed { SILENT_AFTER } else { REFUSAL_COMES_WITHIN };
        match timeout(time_limit, events.next()).await {
            Err(_quiet) => {}
            Ok(None) => return Ok(()),
            Ok(Some(watched)) => {
                let (reached, event) = watched?;
                *version = reached.unwrap_or_else(|| std::mem::take(version));
                event.into_iter().for_each(&mut *on_event);
            }
        }
        if !std::mem::replace(&mut confirmed, true) {
            on_event(WatchEvent::Watching);
        }
    }
}
