//! Paces repairs, so that another writer who undoes each one costs the API servers little.

use std::time::{Duration, Instant};

use purser_service::Backoff;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
/// A repair that has held this long ends the backoff.
const HOLDS_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Repairs {
    /// When the last repair was made, and the pause that follows it.
    last: Option<(Instant, Duration, Backoff)>,
}

impl Repairs {
    /// Whether a repair may be made now. If so, the next has to wait longer.
    pub(super) fn take_turn(&mut self, now: Instant) -> bool {
        let mut backoff = match self.last.take_if(|(at, pause, _)| now >= *at + *pause) {
            None if self.last.is_some() => return false,
            Some((at, _, backoff)) if now < at + HOLDS_AFTER => backoff,
            _ => BACKOFF,
        };
        self.last = Some((now, backoff.fail(), backoff));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_slows_down_and_a_repair_that_holds_ends_it() {
        let (mut repairs, start) = (Repairs::default(), Instant::now());
        let mut made = |tenths: std::ops::Range<u64>| {
            tenths.filter(|it| repairs.take_turn(start + Duration::from_millis(it * 100))).count()
        };
        assert!((4..=8).contains(&made(0..100)));
        assert!((15..=45).contains(&made(100..6000)));
        assert!(made(7000..7010) >= 2);
    }
}
