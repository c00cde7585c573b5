//! Drives the real binaries against real Kubernetes programs. Run it all with `tests/run`.
//!
//! This library is the harness of the tests and benchmarks, so it panics where a product would
//! return an error.

mod api;
mod browser;
pub mod certs;
pub mod chart;
pub mod crowd;
mod in_process;
mod otlp;
mod pki;
mod posing;
mod postgres;
mod programs;
pub mod quota_cluster;
mod rights;
mod running;
mod scenarios;
mod usage;
mod wait;
mod web;

pub use api::{crd, create_awkward, minor_version, send};
pub use browser::Browser;
pub use in_process::in_process;
pub use otlp::KyvernoExport;
pub use pki::{Pki, new_ca, openssl, v1_certificate};
pub use posing::Posing;
pub use postgres::Postgres;
pub use programs::{
    Output, binary, binary_after, checkout, control_plane, control_plane_for_pods,
    controller_manager, first_release, kubectl, run, tool,
};
pub use purser_dev_cluster::{ControlPlane, Options, Port, Process};
pub use rights::with_documented_rights;
pub use running::Running;
pub use rustix::process::Signal;
pub use scenarios::{Order, Scenarios};
pub use usage::{children, cpu_time, descriptors, median, own_memory_mib, peak_memory_mib};
pub use wait::{eventually, eventually_within};
pub use web::{http_get, sample};
