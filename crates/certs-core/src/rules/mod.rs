//! Who may have which certificate, and for how long a request is kept.
//!
//! To add a rule that a Signer sets:
//!
//! 1. Add a field to csr-signer's `signers/crd.rs`, optional since stored Signers lack it, and copy it
//!    to `Spec` in `signers/entry.rs`.
//! 2. Parse it in `custom/spec.rs`, and check requests in `Policy::validate`.
//! 3. Test it in `custom/tests.rs` and `tests/tests/csr/custom.rs`.

pub(crate) mod builtin;
pub(crate) mod check;
pub mod clean;
pub mod custom;
pub mod node_client;
pub(crate) mod requester;
pub mod serving;
mod template;
