//! A heartbeat that must pass through every work loop of the service.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

const TICKS_TO_DEADLINE: u32 = 5;

#[derive(Clone, Copy, Debug)]
pub(super) struct Beat {
    pub(super) at: Instant,
    pub(super) wall_time: SystemTime,
}

#[derive(Debug, Default)]
struct Loops {
    joined: u64,
    /// Each loop's name, and whether it owes an answer.
    by_id: BTreeMap<u64, (&'static str, bool)>,
}

#[derive(Debug)]
pub(super) struct Heartbeat {
    pub(super) interval: Duration,
    loops: watch::Sender<Loops>,
    pub(super) last: watch::Sender<Option<Beat>>,
    /// When the heartbeat now on its way set out; stands in for the last one until one has passed.
    sent: watch::Sender<Option<Instant>>,
}

/// A work loop's duty to pass each heartbeat on. It ends when this is dropped.
#[derive(Debug)]
pub struct Pulse {
    id: u64,
    loops: watch::Sender<Loops>,
}

impl Heartbeat {
    pub(super) fn new(interval: Duration) -> Self {
        let (loops, last, sent) = Default::default();
        Self { interval, loops, last, sent }
    }

    pub(super) fn deadline(&self) -> Duration {
        self.interval * TICKS_TO_DEADLINE
    }

    pub(super) fn pulse(&self, name: &'static str) -> Pulse {
        let mut id = 0;
        self.loops.send_modify(|loops| {
            loops.joined += 1;
            id = loops.joined;
            loops.by_id.insert(id, (name, false));
        });
        Pulse { id, loops: self.loops.clone() }
    }

    pub(super) async fn run(&self) -> Infallible {
        let mut loops = self.loops.subscribe();
        loop {
            let sent = Instant::now();
            self.sent.send_replace(Some(sent));
            self.loops.send_modify(|all| all.by_id.values_mut().for_each(|(_, owes)| *owes = true));
            // The sender is ours, so this cannot fail.
            let _ = loops.wait_for(|all| all.by_id.values().all(|(_, owes)| !owes)).await;
            self.last.send_replace(Some(Beat { at: Instant::now(), wall_time: SystemTime::now() }));
            sleep_until(sent + self.interval).await;
        }
    }

    /// Why the service is not live, if it is not.
    pub(super) fn failure(&self) -> Option<String> {
        let idle = self.last.borrow().map(|beat| beat.at).or(*self.sent.borrow())?.elapsed();
        if idle <= self.deadline() {
            return None;
        }
        let loops = self.loops.borrow();
        let owing = loops.by_id.values().filter(|(_, owes)| *owes).map(|(name, _)| *name);
        let holders = owing.collect::<Vec<_>>().join(", ");
        let place = if holders.is_empty() { "the runtime" } else { &holders };
        Some(format!("none for {idle:.1?}; it is held up in {place}"))
    }
}

impl Pulse {
    /// Passes each heartbeat on once `round_trip` has been through the loop and back.
    pub async fn answer_after<Trip: Future>(self, round_trip: impl Fn() -> Trip) -> Infallible {
        let mut loops = self.loops.subscribe();
        loop {
            let _ = loops.wait_for(|all| all.by_id.get(&self.id).is_some_and(|it| it.1)).await;
            round_trip().await;
            self.loops
                .send_modify(|all| _ = all.by_id.entry(self.id).and_modify(|it| it.1 = false));
        }
    }

    /// For a loop that polls this beside its work: work that blocks the loop stops the heartbeat,
    /// while work that only waits, as for the API server, does not.
    pub async fn answer(self) -> Infallible {
        self.answer_after(|| std::future::ready(())).await
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        self.loops.send_modify(|loops| _ = loops.by_id.remove(&self.id));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn one_silent_loop_fails_it_after_five_ticks_until_that_loop_ends() {
        let heartbeat = Arc::new(Heartbeat::new(30 * SECOND));
        tokio::spawn(heartbeat.pulse("busy").answer());
        tokio::spawn({
            let heartbeat = heartbeat.clone();
            async move { heartbeat.run().await }
        });
        sleep(601 * SECOND).await;
        let silent = heartbeat.pulse("silent");
        sleep(148 * SECOND).await;
        assert_eq!(heartbeat.failure(), None);
        sleep(2 * SECOND).await;
        assert_eq!(heartbeat.failure().unwrap(), "none for 151.0s; it is held up in silent");
        drop(silent);
        sleep(SECOND).await;
        assert_eq!(heartbeat.failure(), None);
    }
}
