//! What purser's controllers share: informers, the work queue, leader election and Events.
//!
//! An [`Informer`] caches one kind and reports changes, changes put keys in a [`Queue`], and the
//! queue's workers run inside [`Elector::lead`]. [`Controller`] builds the parts from the flags.

mod bucket;
mod controller;
mod election;
mod error;
mod events;
mod informer;
mod inventory;
mod queue;

pub use bucket::TokenBucket;
pub use controller::{Controller, ControllerFlags};
pub use election::{ElectionFlags, Elector};
pub use error::Error;
pub use events::{EventKind, Events};
pub use informer::*;
pub use purser_kubernetes_core::{Change, ObjectKey, SyncState, WatchCause, WatchEvent};
pub use queue::{Failure, Queue};
