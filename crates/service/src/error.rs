use std::io;
use std::net::SocketAddr;

/// Why a service could not start or go on serving.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0} serves personal data with no login, so it must be on loopback")]
    NotLoopback(&'static str),
    #[error("cannot listen on {address} ({flag})")]
    Listen { flag: &'static str, address: SocketAddr, source: io::Error },
    #[error("cannot use {origin}")]
    Credentials { origin: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("{0} needs a cluster: give --kubeconfig, set KUBECONFIG, or run it in a pod")]
    NoCluster(&'static str),
    #[error("{0}")]
    Flags(&'static str),
    #[error(transparent)]
    File(#[from] purser_transport::FileError),
    #[error(transparent)]
    Peer(#[from] purser_transport::Error),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot set up gRPC reflection")]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error("the gRPC server failed")]
    Grpc(#[from] tonic::transport::Error),
}

/// An error and its causes on one line. Some libraries repeat the cause in the message, so causes
/// that are already there are left out.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        // These print their whole structure; the message is what a person needs.
        let (text, is_last) = match (cause.downcast_ref(), cause.downcast_ref::<tonic::Status>()) {
            (Some(kube::Error::Api(status)), _) => (status.message.clone(), true),
            (Some(kube::Error::Service(_)), _) => continue,
            (_, Some(status)) => (status.message().to_owned(), false),
            _ => (cause.to_string(), false),
        };
        if !line.contains(&text) {
            line.push_str(if line.is_empty() { "" } else { ": " });
            line.push_str(&text);
        }
        if is_last {
            break;
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_names_each_cause_once() {
        let status = kube::core::Status::failure("pods is forbidden", "Forbidden").boxed();
        let source = Box::new(kube::Error::Api(status));
        let error = Error::Credentials { origin: "the token".into(), source };
        assert_eq!(error_chain(&error), "cannot use the token: pods is forbidden");
    }
}
