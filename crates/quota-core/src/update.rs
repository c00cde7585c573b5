//! What the outside world tells the book.

use std::time::Instant;

use crate::ObjectKey;

/// One step of a list or a watch.
#[derive(Clone, Debug)]
pub enum Update<T> {
    /// A consistent list begins. It may be abandoned for another before it ends.
    ListBegan,
    Applied(T),
    Deleted(ObjectKey),
    /// Whatever was not applied since the list began is gone.
    ListEnded,
    /// A watch is open, carrying on from the last update.
    Watching,
    Failed(Fault),
    /// The API server has no such namespaced kind.
    NotServed,
}

/// Why a kind cannot be listed or watched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// One of a few words, fit to be a label.
    pub cause: &'static str,
    pub message: String,
}

/// A moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For comparing with the times in objects.
    pub unix_seconds: i64,
    /// For our own timers.
    pub instant: Instant,
}
