//! One budget across namespaces: the ClusterQuota protocol.
//!
//! ```text
//! review ─► Request ─► Ledger::admit ─┐  every replica books
//!                                     ├─► one stored Ledger, written by compare-and-swap
//! watches ─► UsageReconciler ─► UsageReconciler::fold ┘  the leader counts
//! ```
//!
//! A ledger holds what has been counted, and a reservation for each request that was admitted and
//! has not been counted yet. Their sum never passes the limit, by these rules:
//!
//! 1. A reservation names its object by uid.
//! 2. A request is answered only after a write that went through, or a fresh read. After a
//!    conflict it is decided again.
//! 3. A reservation goes in the write that counts its object, or once it has expired and a
//!    consistent list shows that nothing came of it.
//! 4. Reservations of which only one can be stored are charged once, at the largest size.
//! 5. A dry run is checked, and not booked.
//! 6. A counter raises the ledger's epoch and then lists. One that reads another epoch stops.
//! 7. A namespace is refused until it is added, in the write that counts its objects.

mod admit;
mod fold;
mod ledger;
mod limits;
mod reconciler;
mod request;
mod schema;
mod selector;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod watch_progress;

pub use admit::{Delay, Refusal, Verdict};
pub use fold::Fold;
pub use ledger::Ledger;
pub use limits::{Amounts, Enforcement, Limits, Spec, UpdateTriggers, spell};
pub use reconciler::{ConsistentList, UsageReconciler};
pub use request::{Request, Review};
pub use selector::{Labels, Selector};
