//! The rules of approving, signing and cleaning certificate requests, free of I/O.
//!
//! ```text
//! RequestSpec, SignerConfig ─► Plan ─► CertificateTemplate ─► TbsCertificate ─► Issued
//!                               ▲
//!               rules (builtin, serving, custom)
//! ```
//!
//! One parser serves approving and signing, so what was judged is what is issued. The clock and
//! the serial number are arguments.

mod ca;
mod encoding;
mod plan;
mod request;
pub mod rotation;
mod rules;
mod signer;
#[cfg(test)]
mod testing;

pub use ca::authority::{Authority, AuthorityError, Unusable};
pub use ca::certificate::{Certificate, CertificateError};
pub use ca::issue::{CertificateTemplate, Issued, TbsCertificate, Validity};
pub use ca::key::{KeyError, KeyState, SignError, SigningKey, ecdsa_signature};
pub use plan::pod::{PodPlan, PodSpec, PodStep, Selection};
pub use plan::{Approvers, Plan, RequestSpec, Step, signer_check};
pub use request::names::AltNames;
pub use request::public_key::{KeyType, PublicKey};
pub use request::subject::Subject;
pub use request::usage::Usage;
pub use request::{Request, RequestError};
pub use rules::builtin::BuiltinSigner;
pub use rules::check::{Check, Checks, quote};
pub use rules::requester::Requester;
pub use rules::{clean, custom, node_client, serving};
pub use signer::{Ca, Problem, Rules, SignerConfig, Signing};
