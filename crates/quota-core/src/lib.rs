//! The rules of quota accounting, free of I/O.
//!
//! ```text
//! JSON or protobuf ─► evaluator ─► Object ─► ledger of its kind ─┐  running totals
//!                                                                ▼
//! Quota ─► one Measure and one account per name ─────────────► Book ─► Plan, reports, fit
//! ```
//!
//! An *evaluator* says what an object uses. A *ledger* keeps running totals of those. An *account*
//! remembers what admission has charged for objects that no watch has shown yet. The [`Book`]
//! joins them and decides what to write. The clock is always an argument.

mod account;
mod book;
pub mod cluster_quota;
mod evaluators;
mod fit;
mod inventory;
mod ledger;
mod model;
mod object;
mod quantity;
mod quota;
mod scope;
#[cfg(test)]
mod testing;
mod update;
mod usage;

pub use book::{
    Book, Consumer, Drift, Effects, Plan, QuotaReport, ResourceReport, Settings, Stall, Ticket,
    Write,
};
pub use evaluators::{Detail, Kind, Measure};
pub use fit::{
    Defaults, Demands, Fit, FitLine, Manifest, ManifestError, Served, is_namespace_name,
};
pub use inventory::{KindReport, KindState, Subscription};
pub use object::{DecodeError, Object, ObjectKey};
pub use quantity::{Quantity, QuantityError};
pub use quota::Quota;
pub use scope::Scope;
pub use update::{Fault, Now, Update};
