//! ClusterQuota on a real API server.

mod bystanders;
mod faults;
mod kinds;
mod limit;
mod lockout;
mod port;
mod reporting;
mod scale;
mod upgrade;
