//! ClusterQuota on a real API server.

mod faults;
mod kinds;
mod limit;
mod lockout;
mod people;
