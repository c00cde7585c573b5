//! Which signer names are served, by what rules, and with which CA.

mod cas;
mod crd;
mod custom;
mod entry;
mod file_cas;
mod informers;
mod objects;
mod registry;
mod secret;
mod status;
mod store;

pub(crate) use self::crd::Signer;
pub use self::entry::{DISTRUST_ANNOTATION, ROTATE_ANNOTATION};
pub(crate) use self::file_cas::FileCas;
pub(crate) use self::informers::CustomSigners;
pub(crate) use self::registry::{OTHER_SIGNERS, ServedSigner, SignerRegistry};
pub(crate) use self::store::CaStore;
