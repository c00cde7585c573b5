//! What purser's controllers share: watches, the work queue, leader election and Events.
//!
//! A [`Cache`] follows one kind and reports changes, changes put keys in a [`Queue`], and the
//! queue's workers run inside [`Elector::lead`]. [`Controller`] builds the parts from the flags.

mod bucket;
mod cache;
mod cause;
mod controller;
mod election;
mod error;
mod events;
mod json_source;
mod mirror;
mod queue;
mod scope;
mod tolerant;
mod watch;

pub use bucket::TokenBucket;
pub use cache::{Cache, CacheState, ObjectKey};
pub use cause::Cause;
pub use controller::{Controller, ControllerFlags};
pub use election::{ElectionFlags, Elector};
pub use error::Error;
pub use events::{EventKind, Events};
pub use json_source::{JsonSource, list_and_watch};
pub use mirror::{Change, Mirror};
pub use queue::{Failure, Queue};
pub use scope::api_in;
pub use tolerant::Tolerant;
pub use watch::{Source, WatchBackoff, WatchEvent, Watched, follow, list};
