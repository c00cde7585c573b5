//! Turns what unmodified engines emit into increases of policies' figures.
//!
//! A [`Collector`] takes [`Point`]s and asks the engine's adapter what each one means. The points
//! of one push, or one round of scrapes, are a *collection*.
//!
//! Its [`Samples`] are compared with stored baselines inside the store's transaction, and
//! the [`Deltas`] hold both the increases and the new baselines.
//!
//! To add a source:
//!
//! 1. Add it last in `Source`, whose order is stored, and its engine to `Engine` and `Engine::ALL`. Map
//!    its series in a file beside `kyverno.rs`, and call that from `collector.rs`.
//!    `observed/precision.rs` says which of its figures are exact.
//! 2. In stats-aggregator's `sources/`, fetch it in a new file, and add it to `task.rs`, `flags.rs` and
//!    `mod.rs`. `lister.rs` names the kinds of its policies.
//! 3. Add it to the chart's values, schema and `stats-aggregator.yaml`, and name it in `stats.proto`.
//! 4. Test it in `tests/tests/sources` and `tests/tests/chart/statistics.rs`.

mod apiserver;
mod baseline;
mod collector;
mod deltas;
mod engine;
mod exposition;
mod gatekeeper;
mod kv_entry;
mod kyverno;
mod lease;
mod owners;
mod point;
mod settings;
mod source;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use self::apiserver::is_own_webhook;
pub use self::collector::{Collector, Rejections};
pub use self::deltas::{Deltas, Samples};
pub use self::engine::Engine;
pub use self::gatekeeper::{GATEKEEPER_REASONS, GatekeeperEvent};
pub(crate) use self::kv_entry::id_of;
pub use self::kv_entry::{KvEntry, KvKey};
pub use self::lease::SourceLease;
pub use self::point::{Label, Malformed, Period, Point, Value};
pub use self::settings::{KnownPolicies, PolicySettings};
pub use self::source::Source;
pub use self::status::{SourceStatus, Statuses};
