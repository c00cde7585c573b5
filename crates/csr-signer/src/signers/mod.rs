//! Which signer names are served, by what rules, and with which CA.

mod crd;
mod custom;
mod file_cas;
mod informers;
mod objects;
mod registry;
mod status;

pub(crate) use self::crd::Signer;
pub(crate) use self::file_cas::FileCas;
pub(crate) use self::informers::CustomSigners;
pub(crate) use self::registry::{OTHER_SIGNERS, SignerRegistry};
