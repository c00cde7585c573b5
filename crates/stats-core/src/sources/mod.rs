//! Turns what unmodified engines emit into increases of policies' figures.
//!
//! A [`Collector`] takes [`Point`]s and asks the engine's adapter what each one means. The points
//! of one push, or one round of scrapes, are a *collection*.
//!
//! Its [`Samples`] are compared with stored baselines inside the store's transaction, and
//! the [`Deltas`] hold both the increases and the new baselines.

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
