//! What the flags decide about ResourceQuota accounting.

use std::time::Duration;

use crate::ChargeLifetime;

/// How the tracker behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Keep charges in flight through deletes and restarts.
    pub strict: bool,
    /// How long recorded and counted usage must differ to be called drift.
    pub drift_after: Duration,
    /// The field managers under which quota admission writes.
    pub admission_managers: Vec<String>,
    pub charge_lifetime: ChargeLifetime,
}
