//! Lists a kind and watches it for ever. kube's watcher does the same, but does not say when a
//! broken watch works again, and a service must know that to report on it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::ListParams;
use kube::core::ListMeta;
use purser_kubernetes_core::{ObjectKey, SyncState, WatchCause, WatchError, WatchEvent};
use purser_service::{Backoff, error_chain};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep, timeout};

/// Far more than a name of 253 bytes needs, and less than a URL may hold.
const MAX_TOKEN_BYTES: usize = 4096;
const WATCH_SECONDS: u32 = 60;
/// The server ends each watch in time, so one that outlasts this has gone silent.
const SILENT_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const REFUSAL_COMES_WITHIN: Duration = Duration::from_millis(250);
/// A new CRD refuses its first watches, and connections drop. So many failures go unreported.
const QUIET_RETRIES: u32 = 2;
/// How long a watch may take to open while a failure is unreported.
const QUIET_RETRY_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest pause is short, so that a kind is picked up soon after its RBAC appears.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
const NOT_INSTALLED_PAUSE: Duration = Duration::from_secs(2);
const GONE: u16 = 410;

/// One encoding in which a collection is read.
pub trait ListWatch {
    type Object;
    const PAGE_SIZE: u32 = 500;

    /// What logs call the collection.
    fn name(&self) -> &str;

    /// Reads one page of a consistent list, handing over each item as it arrives. Returns the list's
    /// metadata, or `None` if the kind is not installed.
    fn list_page(
        &self,
        paging: ListParams,
        on_item: impl FnMut(Item<Self::Object>),
    ) -> impl Future<Output = kube::Result<Option<ListMeta>>>;

    /// Opens a watch, with bookmarks, that the server ends after `seconds`.
    fn watch(
        &self,
        version: String,
        seconds: u32,
    ) -> impl Future<Output = kube::Result<impl Stream<Item = kube::Result<Item<Self::Object>>>>>;
}

/// An item of a list, or an event of a watch.
pub struct Item<T> {
    version: String,
    /// `None` for a bookmark.
    event: Option<WatchEvent<(ObjectKey, T)>>,
}

impl<T> Item<T> {
    /// `event_type` is a watch's, and `ADDED` for the items of a list. An object that `decode`
    /// refuses counts as absent, so that it cannot stall its kind.
    pub fn new(
        event_type: &[u8],
        key: ObjectKey,
        version: String,
        decode: impl FnOnce() -> Result<T, String>,
    ) -> Self {
        let event = match event_type {
            b"ADDED" | b"MODIFIED" => Some(match decode() {
                Ok(object) => WatchEvent::Applied((key, object)),
                Err(error) => {
                    tracing::warn!(
                        ?key,
                        error = format!("{error:.200}"),
                        "skipped an object that cannot be decoded"
                    );
                    WatchEvent::Deleted(key)
                }
            }),
            b"DELETED" => Some(WatchEvent::Deleted(key)),
            _ => None,
        };
        Self { version, event }
    }
}

/// Reads one consistent list. A kind that is not installed has no objects.
pub async fn list<S: ListWatch>(source: S) -> kube::Result<Vec<S::Object>> {
    let mut objects = Vec::new();
    let mut on_event = |event, _: &str| match event {
        WatchEvent::ListStarted => objects.clear(),
        WatchEvent::Applied((_, object)) => objects.push(object),
        _ => {}
    };
    list_pages(&source, &mut on_event).await?;
    Ok(objects)
}

/// Lists, watches, and lists again whenever the watch cannot go on. `on_event` also gets the
/// resourceVersion that each event reaches, which is empty if it reaches none.
pub async fn list_and_watch<S: ListWatch>(
    source: S,
    mut on_event: impl FnMut(WatchEvent<(ObjectKey, S::Object)>, &str),
) -> Infallible {
    let mut state = SyncState::Loading;
    let mut on_event = |event, version: &str| {
        state.advance(&event).then(|| log(source.name(), &state));
        on_event(event, version);
    };
    let (mut backoff, mut failures) = (BACKOFF, 0);
    let mut position: Option<String> = None;
    loop {
        let Some(version) = &mut position else {
            match list_pages(&source, &mut on_event).await {
                Ok(None) => sleep(NOT_INSTALLED_PAUSE).await,
                Ok(listed) => position = listed,
                Err(error) => {
                    (code(&error) != Some(GONE)).then(|| on_event(failed(&error), ""));
                    backoff.pause().await;
                }
            }
            continue;
        };
        let began = Instant::now();
        let watching = watch(&source, version, &mut failures, &mut on_event);
        let outcome = timeout(SILENT_AFTER, watching).await.flatten();
        // Only a watch that lasted shows health; one that ends at once must not spin.
        let has_lasted = began.elapsed() > Duration::from_secs(1);
        backoff = if has_lasted { BACKOFF } else { backoff };
        match outcome {
            Ok(Ok(())) if has_lasted => continue,
            Ok(Ok(())) => {}
            Ok(Err(error)) if code(&error) == Some(GONE) => position = None,
            Ok(Err(error)) => {
                failures = failures.saturating_add(1);
                (failures > QUIET_RETRIES).then(|| on_event(failed(&error), ""));
                // Resuming would meet the same malformed event, or a version that the server lacks.
                let is_malformed = matches!(error, kube::Error::SerdeError(_));
                position.take_if(|_| is_malformed || matches!(code(&error), Some(404 | 504)));
            }
            Err(_elapsed) => {
                failures = QUIET_RETRIES + 1;
                on_event(failed(&kube::Error::Service("the watch went silent".into())), "");
            }
        }
        backoff.pause().await;
    }
}

/// Returns the version of the list, or `None` if the kind is not installed.
async fn list_pages<S: ListWatch>(
    source: &S,
    on_event: &mut impl FnMut(WatchEvent<(ObjectKey, S::Object)>, &str),
) -> kube::Result<Option<String>> {
    on_event(WatchEvent::ListStarted, "");
    let (mut paging, mut tokens) = (ListParams::default().limit(S::PAGE_SIZE), HashSet::new());
    loop {
        let on_item = |item: Item<_>| item.event.into_iter().for_each(|it| on_event(it, ""));
        let Some(page) = source.list_page(paging, on_item).await? else {
            // The kind may have gone between two pages.
            on_event(WatchEvent::ListStarted, "");
            on_event(WatchEvent::NotInstalled, "");
            return Ok(None);
        };
        let Some(token) = page.continue_.filter(|token| !token.is_empty()) else {
            let version = page.resource_version.unwrap_or_default();
            on_event(WatchEvent::ListDone, &version);
            return Ok(Some(version));
        };
        // A token holds its page's last name. Some kinds take names that are too long for a URL,
        // or that are not UTF-8 and so lead back to an earlier page.
        paging = if token.len() <= MAX_TOKEN_BYTES && tokens.insert(token.clone()) {
            ListParams::default().limit(S::PAGE_SIZE).continue_token(&token)
        } else {
            on_event(WatchEvent::ListStarted, "");
            ListParams::default()
        };
    }
}

/// Runs one watch to its end. Once it works, `failures` is zero.
async fn watch<S: ListWatch>(
    source: &S,
    version: &mut String,
    failures: &mut u32,
    on_event: &mut impl FnMut(WatchEvent<(ObjectKey, S::Object)>, &str),
) -> Result<kube::Result<()>, Elapsed> {
    let is_quiet_retry = (1..=QUIET_RETRIES).contains(failures);
    let open_timeout = if is_quiet_retry { QUIET_RETRY_TIMEOUT } else { SILENT_AFTER };
    let opened = timeout(open_timeout, source.watch(version.clone(), WATCH_SECONDS)).await?;
    let read = async {
        let (mut items, mut is_confirmed) = (std::pin::pin!(opened?), false);
        loop {
            // A refusal arrives as the first item of the stream, so an open stream proves nothing yet.
            let quiet = if is_confirmed { SILENT_AFTER } else { REFUSAL_COMES_WITHIN };
            if let Ok(next) = timeout(quiet, items.next()).await {
                let Some(item) = next.transpose()? else { return Ok(()) };
                (!item.version.is_empty()).then(|| *version = item.version);
                item.event.into_iter().for_each(|event| on_event(event, version));
            }
            if !std::mem::replace(&mut is_confirmed, true) {
                *failures = 0;
                on_event(WatchEvent::Watching, "");
            }
        }
    };
    Ok(read.await)
}

fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

fn failed<T>(error: &kube::Error) -> WatchEvent<T> {
    let cause = match code(error) {
        Some(401 | 403) => WatchCause::Forbidden,
        Some(404) => WatchCause::NotFound,
        None if !matches!(error, kube::Error::SerdeError(_)) => WatchCause::Unreachable,
        _ => WatchCause::ServerError,
    };
    WatchEvent::Failed(WatchError { cause, message: error_chain(error) })
}

fn log(kind: &str, state: &SyncState) {
    match state {
        SyncState::Loading => tracing::debug!(kind, "listing"),
        SyncState::Synced => tracing::info!(kind, "synced"),
        SyncState::Stale(error) => {
            tracing::warn!(kind, error = error.message, "cannot watch; retrying")
        }
        SyncState::NotInstalled => {
            tracing::info!(kind, "this kind is not installed; waiting for it")
        }
    }
}
