//! ResourceQuotas: counts their usage, answers the API, and on the leader writes their status.

mod metrics;
pub(crate) mod state;
pub(crate) mod watches;
pub(crate) mod writer;
