//! Drives the real binaries against real Kubernetes programs. Run it all with `tests/run`.
//!
//! This library is the harness of the tests and benchmarks, so it panics where a product would
//! return an error.

pub mod chart;
mod otlp;
mod postgres;
mod programs;
mod running;
mod usage;
mod wait;
mod web;

pub use otlp::KyvernoExport;
pub use postgres::Postgres;
pub use programs::{Output, binary, control_plane, controller_manager, kubectl, run, tool};
pub use purser_dev_cluster::{ControlPlane, Options, Port, Process};
pub use running::Running;
pub use rustix::process::Signal;
pub use usage::{cpu_time, median, peak_memory_mib};
pub use wait::{eventually, eventually_within};
pub use web::{http_get, sample};
