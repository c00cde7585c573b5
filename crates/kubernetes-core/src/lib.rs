//! Names, keys, versions and the states of a watch, free of I/O. The cores and the informer share them.

mod cache;
mod names;
mod version;
mod watch;
mod workloads;

pub use cache::{Cache, Change};
pub use names::{ObjectKey, is_dns_label, is_dns_name};
pub use version::KubernetesVersion;
pub use watch::{SyncState, WatchCause, WatchError, WatchEvent};
pub use workloads::{top_workload, without_suffix};
