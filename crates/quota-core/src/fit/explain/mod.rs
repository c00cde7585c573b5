//! Answers about what is running: why a workload lacks pods, and which workloads use a quota.

mod why;
mod workloads;

pub use why::{Consumers, Explanation, FailedCreate, Finding, Outcome, WhyError, why};
pub use workloads::{QuotaToSurvey, WorkloadUsage, workloads_in};
