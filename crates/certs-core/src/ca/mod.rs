//! Certificate authorities: loading a pair, and issuing with it.

pub(crate) mod authority;
pub(crate) mod certificate;
pub(crate) mod issue;
pub(crate) mod key;
pub(crate) mod root;
