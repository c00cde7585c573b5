//! The pause before trying again.

use std::time::Duration;

/// Pauses that double with each failure, up to a longest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    /// Counts a failure, and returns the pause after it.
    pub fn fail(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        pause
    }

    /// Counts a failure, and sleeps for a random part of its pause, so that replicas drift apart.
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.fail().mul_f64(rand::random_range(0.5..1.0))).await;
    }
}
