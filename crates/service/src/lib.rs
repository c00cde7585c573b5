//! What every purser service shares: flags, logs, listeners, readiness and drain.
//!
//! A service is a library with `Flags` and `run(flags, shutdown)`, and a `main` that passes `run`
//! to [`main`]. `run` calls [`Service::bind`], adds its APIs, and awaits [`Service::serve`] beside
//! its own work.

mod auth;
mod cluster;
mod error;
pub mod flags;
mod grpc;
pub mod health;
mod http;
mod http_listener;
mod listener;
pub mod metrics;
mod probe;
pub mod process;
mod readiness;
mod rpc_rules;
mod security;
mod server_version;
mod service;
mod status;
pub mod tls;

pub use auth::Caller;
pub use auth::viewer::Viewer;
pub use cluster::Cluster;
pub use error::{Error, error_chain};
pub use flags::ServiceFlags;
pub use http_listener::HttpListener;
pub use process::main;
pub use purser_transport::{Backoff, Channel, Credentials, Peer};
pub use readiness::{Check, Readiness};
pub use rpc_rules::{Right, RpcRule, RpcRules};
pub use security::PeerFlags;
pub use server_version::ServerVersion;
pub use service::Service;
pub use status::StatusHandle;

/// Cancelled when the process is asked to stop.
pub type Shutdown = tokio_util::sync::CancellationToken;
