//! How a caller reaches a purser service: addresses, TLS and tokens that rotate.

mod backoff;
mod channel;
#[doc(hidden)]
pub mod codec;
mod credentials;
mod error;
#[doc(hidden)]
pub mod files;
mod peer;
#[doc(hidden)]
pub mod pem;

#[doc(hidden)]
pub use backoff::Backoff;
pub use channel::Channel;
pub use credentials::Credentials;
#[doc(hidden)]
pub use credentials::bearer_token;
pub use error::Error;
pub use files::FileError;
pub use peer::Peer;

/// The TLS implementation, named wherever it is used so that no program has to install a default.
#[doc(hidden)]
pub fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
