//! The rules of policy statistics, free of I/O.

mod stat;

pub use stat::{Cause, InvalidField, OVERFLOW_NAME, Outcome, PHASES, Stat, phase_nanos};
