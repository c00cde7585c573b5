//! A token bucket, kept as the time at which it will be full again.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug)]
pub struct TokenBucket {
    per_token: Duration,
    burst: u32,
    full_at: Instant,
}

impl TokenBucket {
    pub fn new(per_token: Duration, burst: u32, now: Instant) -> Self {
        Self { per_token, burst, full_at: now }
    }

    /// Takes a token, on credit if need be, and says how long to wait before using it.
    pub(crate) fn reserve(&mut self, now: Instant) -> Duration {
        let wait = self.wait(now);
        self.full_at = self.full_at.max(now) + self.per_token;
        wait
    }

    pub fn try_take(&mut self, now: Instant) -> bool {
        self.wait(now).is_zero() && self.reserve(now).is_zero()
    }

    fn wait(&self, now: Instant) -> Duration {
        let owed = self.full_at.saturating_duration_since(now) + self.per_token;
        owed.saturating_sub(self.per_token * self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_then_tokens_come_at_the_rate() {
        let (start, tick) = (Instant::now(), Duration::from_millis(100));
        let mut bucket = TokenBucket::new(tick, 2, start);
        let waits = [(); 4].map(|()| bucket.reserve(start));
        assert_eq!(waits, [Duration::ZERO, Duration::ZERO, tick, tick * 2]);

        let much_later = start + tick * 1000;
        assert_eq!([(); 3].map(|()| bucket.try_take(much_later)), [true, true, false]);
        assert!(bucket.try_take(much_later + tick));
    }
}
