//! ClusterQuota on a real API server.

mod budgets;
mod bystanders;
mod faults;
mod kinds;
mod limit;
mod lockout;
mod port;
mod queues;
mod reporting;
mod scale;
mod stranding;
mod upgrade;
