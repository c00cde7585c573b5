//! purser in real pods and containers. These tests need root and Docker, so `tests/node` runs them.
//!
//! A new one looks like this, and gets a cluster of its own:
//!
//! ```ignore
//! #[test]
//! #[ignore = "needs root: run tests/node"]
//! fn it_works() {
//!     on_a_node(async |node| {
//!         let purser = node.install(json!({"quotaSync": {"replicas": 2}})).await;
//!         node.await_field("deployment purser-quota-sync -n purser", "/status/readyReplicas", 2).await;
//!         purser.assert_nothing_was_forbidden();
//!     });
//! }
//! ```

mod certificates;
mod cluster_quota;
mod compose;
mod console;
mod harness;
mod install;
mod laptop;
mod pod_certificates;
mod queue;
mod quota;
mod statistics;
mod tls;
mod upgrade;
