//! Newer Kubernetes, managed clusters, and whatever kubectl can connect with.

mod clients;
mod managed;
mod versions;
