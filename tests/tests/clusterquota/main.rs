//! ClusterQuota on a real API server.

mod bystanders;
mod faults;
mod kinds;
mod limit;
mod lockout;
mod people;
mod port;
mod scale;
mod upgrade;
