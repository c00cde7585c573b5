//! Feeds the core's [`Meter`] on every replica, so that a new leader knows of the pods that came and went.
//!
//! The meter follows a watch of pods that a quota needs anyway, and has its own only if there is none.

mod showback;

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use purser_quota_core::metering::Meter;
use purser_quota_core::{Object, WatchEvent};
use tokio::sync::watch;
use tokio::time::sleep;

pub(crate) use self::showback::Showback;
use crate::cluster_quota::ClusterQuotas;
use crate::context::{Context, unix_seconds};

/// A quota's watch that is being replaced is back within this time.
const OWN_WATCH_DELAY: Duration = Duration::from_secs(1);
const FORGET_INTERVAL: Duration = Duration::from_secs(30);
/// A reader that has just begun has not yet said how far it has come.
const ALWAYS_KEPT_SECONDS: i64 = 60;

/// Which watch the meter follows.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Unwanted,
    None,
    Own,
    Quotas(u64),
}

pub(crate) struct SharedMeter {
    meter: Mutex<Meter>,
    source: watch::Sender<Source>,
    feeds: AtomicU64,
}

/// One watch of whole pods. The meter can begin to follow it only at the start of a list.
pub(crate) struct Feed<'a> {
    shared: &'a SharedMeter,
    source: Source,
}

impl SharedMeter {
    pub(crate) fn new(is_wanted: bool) -> Self {
        let source = watch::Sender::new(if is_wanted { Source::None } else { Source::Unwanted });
        Self { meter: Mutex::default(), source, feeds: AtomicU64::new(0) }
    }

    /// Turns it on, and returns whether it was off.
    pub(crate) fn want(&self) -> bool {
        self.switch(Source::None, |it| it == Source::Unwanted)
    }

    pub(crate) fn feed(&self) -> Feed<'_> {
        Feed { shared: self, source: Source::Quotas(self.feeds.fetch_add(1, Ordering::Relaxed)) }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Meter) -> T) -> T {
        read(&self.meter.lock())
    }

    fn switch(&self, to: Source, is_replaced: impl Fn(Source) -> bool) -> bool {
        self.source.send_if_modified(|it| is_replaced(*it).then(|| *it = to).is_some())
    }
}

impl Feed<'_> {
    pub(crate) fn update(&self, event: &WatchEvent<Object>) {
        // Locked first, so that no event of a watch that is being replaced follows the new list's start.
        let mut meter = self.shared.meter.lock();
        if *event == WatchEvent::ListStarted {
            self.shared.switch(self.source, |it| match it {
                Source::Unwanted => false,
                Source::None | Source::Own => true,
                Source::Quotas(_) => self.source != Source::Own,
            });
        }
        if *self.shared.source.borrow() == self.source {
            meter.update(event, unix_seconds);
        }
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        let mut meter = self.shared.meter.lock();
        if self.shared.switch(Source::None, |it| it == self.source) {
            meter.interrupt(unix_seconds());
        }
    }
}

pub(crate) async fn run(
    context: &Context,
    quotas: Option<&ClusterQuotas>,
    showback: Option<&Showback>,
) -> Infallible {
    tokio::select! {
        never = watch_if_nothing_does(context) => never,
        never = forget_what_is_stored(&context.meter, quotas, showback) => never,
    }
}

async fn watch_if_nothing_does(context: &Context) -> Infallible {
    let (shared, mut source) = (&context.meter, context.meter.source.subscribe());
    loop {
        let _ = source.wait_for(|it| *it == Source::None).await;
        let watch = async {
            let rules = context.rules().await;
            sleep(OWN_WATCH_DELAY).await;
            context.watch_pods(rules, Feed { shared, source: Source::Own }, drop).await
        };
        tokio::select! {
            never = Box::pin(watch) => return never,
            // The answer locks the source, which the watch's feed changes as it is dropped.
            () = source.wait_for(|it| matches!(it, Source::Quotas(_))).map(drop) => {}
        }
    }
}

async fn forget_what_is_stored(
    shared: &SharedMeter,
    quotas: Option<&ClusterQuotas>,
    showback: Option<&Showback>,
) -> Infallible {
    loop {
        sleep(FORGET_INTERVAL).await;
        // A reader that cannot tell how far it has come needs all that there is.
        let reported = OptionFuture::from(showback.map(Showback::stored_until))
            .await
            .map(|it| it.ok().flatten());
        let readers = [reported, quotas.map(ClusterQuotas::budgets_counted_until)];
        let needed = readers.into_iter().flatten().map(|it| it.unwrap_or(0));
        shared.meter.lock().forget(needed.fold(unix_seconds() - ALWAYS_KEPT_SECONDS, i64::min));
    }
}
