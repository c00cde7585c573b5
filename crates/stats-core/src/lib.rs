//! The rules of policy statistics, free of I/O.
//!
//! A checked [`Batch`] passes [`Senders`], which recognises resends. The [`PolicyRegistry`] gives its
//! policies numbers and writes it as a [`Journal`], which a store commits. Committed journals add
//! up in the [`OpenMinute`], and the store later folds that into each [`Slot`] that covers it.
//!
//! Engines that do not report are read instead: see [`Collector`]. What they add takes the same way
//! from the journal on, and a [`Summary`] says how far each figure can be trusted.
//!
//! What is kept by time, as older figures and [`violations`] are, is a record of [`history`].

mod batch;
mod breakdown;
mod encoding;
mod figures;
mod histogram;
pub mod history;
mod increase;
mod journal;
mod logged;
pub mod migration;
mod name_index;
mod observed;
mod open_minute;
mod ranking;
mod registry;
mod row;
mod senders;
mod sources;
pub mod violations;
mod window;

pub use batch::{Batch, InvalidBatch, Origin};
pub use breakdown::{BlockedNamespaces, RuleFigures, Rules};
pub use encoding::{Corrupt, Stored};
pub use figures::{Figures, Latency, Tally};
pub use histogram::Histogram;
pub use journal::Journal;
pub use name_index::PolicyId;
pub use observed::{Buckets, Count, Precision, Summary, Times};
pub use open_minute::OpenMinute;
pub use purser_stats_model::{
    Cause, InvalidField, OVERFLOW_NAME, Outcome, PHASES, Stat, check_cluster, phase_nanos,
};
pub use ranking::{Order, Rank};
pub use registry::{Policy, PolicyKey, PolicyRegistry};
pub use row::{Place, Row};
pub use senders::{Receipt, Refusal, SenderWindow, Senders};
pub use sources::*;
pub use window::{DAY, HOUR, MINUTE, Micros, SECOND, Slot, TimeRange, Window};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases: 128, ..Default::default() }
}
