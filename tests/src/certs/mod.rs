//! Signing CAs, requests for certificates, and a reader of what was issued.

pub mod ca;
pub mod requests;
pub mod x509;
