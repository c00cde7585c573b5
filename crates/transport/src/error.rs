//! Why a channel cannot be made.

use crate::Peer;
use crate::files::FileError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0} uses TLS, so the CA that signed its certificate is needed (--peer-ca-file)")]
    NoCa(Peer),
    #[error("a token is not sent in the clear to {0}; use https://")]
    TokenInTheClear(Peer),
    #[error("{0} is not a valid address")]
    Address(Peer),
}
