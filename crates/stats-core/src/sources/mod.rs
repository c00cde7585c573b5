//! Turns what unmodified engines emit into increases of policies' figures.
//!
//! A [`Collector`] takes [`Point`]s and asks the engine's adapter what each one means. The
//! [`Reading`] that it gives is compared with stored baselines inside the store's transaction, and
//! the [`Account`] of that holds both the increases and the new baselines.

mod account;
mod apiserver;
mod baseline;
mod claims;
mod collector;
mod engine;
mod exposition;
mod gatekeeper;
mod kyverno;
mod lease;
mod note;
mod point;
mod source;
mod status;
#[cfg(test)]
mod tests;

pub use self::account::{Account, Reading};
pub(crate) use self::apiserver::is_own_webhook;
pub use self::collector::{Collector, Rejections};
pub use self::engine::Engine;
pub use self::gatekeeper::{GATEKEEPER_REASONS, Violation};
pub use self::kyverno::{KyvernoPolicies, KyvernoSettings};
pub use self::lease::Lease;
pub use self::note::{Note, NoteKey};
pub use self::point::{Label, Malformed, Period, Point, Value};
pub use self::source::Source;
pub use self::status::{SourceStatus, Statuses};
