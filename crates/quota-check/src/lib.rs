//! Reads a cluster for the questions of [`purser_quota_core::fit`], and gives the answers as messages.
//!
//! quota-sync asks with its own rights, and the `purser` command with its user's.

mod answers;
mod reader;
mod workloads;

pub use answers::{fit_response, quantity};
pub use reader::{Error, Reader};
