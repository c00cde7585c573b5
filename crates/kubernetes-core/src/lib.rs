//! Names, keys and the states of a watch, free of I/O. The cores and the informer share them.

mod cache;
mod names;
mod watch;

pub use cache::{Cache, Change};
pub use names::{ObjectKey, is_dns_label, is_dns_name};
pub use watch::{SyncState, WatchCause, WatchError, WatchEvent};
