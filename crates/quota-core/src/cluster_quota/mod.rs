//! One budget across namespaces: the ClusterQuota protocol.
//!
//! ```text
//! review ─► Request ─► Call ─► a Job for each quota ─► Round ─► Ledger, by compare-and-swap
//!                       ▲                               ▲
//! watches ─► Replica: ClusterView, and on the leader UsageReconciler
//! ```
//!
//! A [`Call`] is one admission call across all its quotas, and a [`Round`] is one commit of one
//! ledger. Both are state machines that return the I/O they need; quota-sync and the simulation
//! carry it out.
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
//! 5. A dry run is checked, and reserves nothing.
//! 6. A leader raises the ledger's epoch and then lists. One that reads another epoch stops.
//! 7. A namespace's quotas follow from a fresh read of its labels. It is refused until it is a
//!    member of each, from the write that counts its objects.
//! 8. A request is admitted only when every quota holds its reservation. If one refuses, the others'
//!    are cancelled.
//!
//! A request that is admitted may still be refused later, and its reservation then stays until it
//! expires. Two more rules keep that from harming others:
//!
//! 9. A workload may have two reservations whose objects have not appeared, and more only as they do.
//! 10. What a ResourceQuota or a taken name is about to refuse is refused here, and reserves nothing.
//!
//! Under `enforcement: Queue` a pod may wait behind a scheduling gate. The limit then holds by one more:
//!
//! 11. A pod behind the gate is not counted, and the update that removes the gate is decided like a create.
//!
//! A reservation expires after 40 s, since the API server gives up on a request after 34 s. A write
//! that etcd commits later than that is not covered. A ledger holds 512 KiB of reservations.

mod admit;
mod arrivals;
mod budget;
mod call;
mod check;
mod coverage;
mod later_refusals;
mod leaks;
mod ledger;
mod limits;
mod queue;
mod reconcile;
mod reconciler;
mod replica;
mod request;
mod resource_quota;
mod round;
pub(crate) mod schema;
mod selection;
mod selector;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod verdict;
mod view;
mod watch_progress;

pub use budget::{Budget, Exhausted};
pub use call::{Action, Answer, Call, CallStep, Decision, Finding, Outcome};
pub use check::Attempt;
pub use coverage::{Region, partition};
pub use ledger::{Ledger, MemberList};
pub use limits::{Amounts, Enforcement, Limits, ScopeSelector, Spec, UpdateTriggers, spell};
pub use queue::{GATE, GateChange, NewPod, QueueSettings, QueueStatus, WaitingPod};
pub use reconcile::{MAX_NAMESPACES, MemberStorage};
pub use replica::{Effects, Replica};
pub use request::{Owner, Request, Review, stable_hash};
pub use resource_quota::ResourceQuotaStatus;
pub use round::{Job, Round, RoundInput, RoundStep};
pub use selection::{Namespace, SYSTEM_NAMESPACES};
pub use selector::{Labels, Selector};
pub use verdict::{Delay, Refusal, Verdict};
pub use view::{ClusterView, QuotaSpec};
pub use watch_progress::ConsistentList;
