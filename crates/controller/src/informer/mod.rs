//! The one way to watch a kind.
//!
//! ```text
//! Collection ─► ListWatch (JSON or protobuf) ─► list_and_watch ─► WatchEvents ─► Informer
//!     ▲                                                               └─► or a core's own index
//! Discovery
//! ```

mod cached;
mod collection;
mod decode;
mod discovery;
mod json;
mod list_watch;
#[cfg(test)]
mod tests;

pub use cached::{Informer, SpawnedInformer};
pub use collection::{Collection, call};
pub use decode::decode_object;
pub use discovery::{ApiGroups, Discovery, ServedKind};
pub use json::JsonListWatch;
pub use list_watch::{Item, ListWatch, list, list_and_watch};
