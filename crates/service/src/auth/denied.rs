//! Why a caller is not let in.

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Denied {
    #[error("a token or a client certificate is needed")]
    NoCredentials,
    #[error("the token is not valid")]
    InvalidToken,
    #[error("{user:?} lacks the right to {right} at {service}")]
    Forbidden { user: String, right: &'static str, service: &'static str },
    /// The cause is logged, and not told to a caller who is still unknown.
    #[error("the API server could not be asked about this caller; retry later")]
    Unavailable,
}
