//! Who may have which certificate, and for how long a request is kept.

pub(crate) mod builtin;
pub(crate) mod check;
pub mod clean;
pub mod custom;
pub mod node_client;
pub(crate) mod requester;
pub mod serving;
mod template;
