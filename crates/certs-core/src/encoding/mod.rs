//! Just enough DER, and PEM files.
//!
//! A general DER library will not do here: a request must be read exactly as the API server's
//! admission read it, and a CA's name must be copied byte for byte, which `x509-cert` does not do.

pub(crate) mod der;
pub(crate) mod oid;
pub(crate) mod pem;
pub(crate) mod time;
