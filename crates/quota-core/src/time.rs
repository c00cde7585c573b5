//! The clock, as an argument.

use std::time::{Duration, Instant};

/// A moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The wall clock, for comparing with the times in objects.
    pub unix_seconds: i64,
    /// The monotonic clock, for our own timers.
    pub instant: Instant,
}

/// How long quota is held for an admitted object that has not appeared.
#[derive(Clone, Copy, Debug)]
pub struct ChargeLifetime(pub Duration);

impl Default for ChargeLifetime {
    /// The API server gives up on a create after 34 s, so a charge this old has leaked.
    fn default() -> Self {
        Self(Duration::from_secs(40))
    }
}
