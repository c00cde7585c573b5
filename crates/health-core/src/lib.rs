//! The rules of cluster versions, conditions and rollouts.
//!
//! Objects come in as JSON and are read leniently, since anyone may write a custom resource: no
//! shape makes a panic, and one that cannot be read gives no verdict. The clock is an argument.

mod condition;
mod config;
mod graph;
mod json;
mod kind;
mod lean;
mod operator;
mod pod_counts;
mod rollout;
mod version;

pub use condition::{Condition, Conditions, Status};
pub use config::{Config, ConfigError, Selection};
pub use graph::{GraphError, count_updates};
pub use kind::{KindRule, ObjectHealth, Unreadable, Verdict};
pub use operator::{Operator, UpRule};
pub use rollout::{is_going_down, is_rolling};
pub use version::{ClusterVersion, History, Installer, Release, VersionChange, VersionRow};

/// Seconds since the Unix epoch.
pub type UnixSeconds = i64;
