//! What every purser service shares: flags, logs, listeners, readiness and drain.
//!
//! A service is a library with `Flags` and `run(flags, shutdown)`, and a `main` that passes `run`
//! to [`main`]. `run` calls [`Service::bind`], adds its APIs, and awaits [`Service::serve`] beside
//! its own work.

mod cluster;
mod error;
pub mod flags;
mod grpc;
mod http;
mod listener;
pub mod metrics;
mod peer;
pub mod process;
mod readiness;
mod service;
mod status;

pub use cluster::Cluster;
pub use error::{Error, error_chain};
pub use flags::ServiceFlags;
pub use peer::Peer;
pub use process::main;
pub use readiness::{Check, Readiness};
pub use service::Service;
pub use status::StatusHandle;

/// Cancelled when the process is asked to stop.
pub type Shutdown = tokio_util::sync::CancellationToken;
