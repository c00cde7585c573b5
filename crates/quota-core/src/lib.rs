//! The rules of quota accounting, free of I/O.
//!
//! ```text
//! JSON or protobuf ─► evaluators ─► Object ─► UsageCache: a UsageIndex for each kind
//!                                               ├─► resource_quota ─► Plan, reports
//!                                               └─► cluster_quota ──► Ledger
//! pods ─► metering ─► hours
//! manifests ─► fit
//! ```
//!
//! An *evaluator* says what an object uses, and a *usage index* keeps running totals of that. The
//! [`QuotaTracker`] compares them with each ResourceQuota, allows for what admission has charged
//! for objects that no watch has shown yet, and decides what to write. The clock is an argument.

pub mod cluster_quota;
mod evaluators;
pub mod fit;
pub mod metering;
mod model;
mod object;
mod quantity;
mod resource_quota;
mod rules;
mod scope;
#[cfg(test)]
mod testing;
mod time;
mod usage;
mod usage_cache;
mod usage_index;

pub use evaluators::{Detail, Kind, Measure};
pub use object::{DecodeError, Object};
pub use purser_kubernetes_core::{KubernetesVersion, ObjectKey, SyncState, WatchError, WatchEvent};
pub use quantity::{Quantity, QuantityError};
pub use resource_quota::{
    Consumer, Drift, Effects, Plan, QuotaReport, QuotaTracker, ResourceQuota, ResourceReport,
    Settings, Stall, SyncToken, Write,
};
pub use rules::Rules;
pub use scope::Scope;
pub use time::{ChargeLifetime, Now};
pub use usage_cache::{KindReport, Subscription};
