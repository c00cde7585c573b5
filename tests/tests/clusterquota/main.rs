//! ClusterQuota on a real API server.

mod alternator;
mod faults;
mod kinds;
mod limit;
mod lockout;
mod peak;
mod people;
mod support;
