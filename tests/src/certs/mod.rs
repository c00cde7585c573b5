//! Signing CAs, requests for certificates, and a reader of what was issued.

pub mod ca;
pub mod pods;
pub mod requests;
pub mod softhsm;
pub mod vault;
pub mod x509;
