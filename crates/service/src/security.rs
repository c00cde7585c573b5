//! The flags that say who gets in, and how we prove ourselves to others.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use purser_transport::Credentials;

use crate::Error;
use crate::tls::Acceptor;

const GETTING_IN: &str = "TLS and authentication";
const CALLING: &str = "Calling a service";

#[derive(Args, Clone, Debug)]
pub(crate) struct SecurityFlags {
    /// Serve TLS with this certificate; the HTTP port then speaks both HTTP and HTTPS
    #[arg(help_heading = GETTING_IN, long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(crate) tls_cert_file: Option<PathBuf>,

    /// Its private key
    #[arg(help_heading = GETTING_IN, long, value_name = "FILE", requires = "tls_cert_file")]
    pub(crate) tls_private_key_file: Option<PathBuf>,

    /// Refuse plain HTTP, also for probes
    #[arg(help_heading = GETTING_IN, long)]
    pub(crate) tls_only: bool,

    /// Accept client certificates from these CAs
    #[arg(help_heading = GETTING_IN, long, value_name = "FILE", requires = "tls_cert_file")]
    pub(crate) client_ca_file: Option<PathBuf>,

    /// Accept the tokens in this file, one to a line: token,user,uid,"group,group"
    #[arg(help_heading = GETTING_IN, long, value_name = "FILE")]
    pub(crate) token_auth_file: Option<PathBuf>,

    /// Accept the cluster's tokens, and ask its RBAC what callers may do
    #[arg(help_heading = GETTING_IN, long)]
    pub(crate) auth_kubernetes: bool,

    /// Require the read right for /metrics and pages too
    #[arg(help_heading = GETTING_IN, long)]
    pub(crate) http_auth: bool,

    /// Allow gRPC off loopback without TLS or without authentication
    #[arg(help_heading = GETTING_IN, long)]
    insecure: bool,

    #[command(flatten)]
    pub(crate) peers: PeerFlags,
}

#[derive(Args, Clone, Debug)]
pub struct PeerFlags {
    /// The CAs that an https:// service's certificate must come from
    #[arg(help_heading = CALLING, long, value_name = "FILE", global = true)]
    peer_ca_file: Option<PathBuf>,

    /// A client certificate to show it
    #[arg(help_heading = CALLING, long, value_name = "FILE", requires = "peer_key_file", global = true)]
    peer_cert_file: Option<PathBuf>,

    /// Its private key
    #[arg(help_heading = CALLING, long, value_name = "FILE", requires = "peer_cert_file", global = true)]
    peer_key_file: Option<PathBuf>,

    /// A token to show it
    #[arg(help_heading = CALLING, long, value_name = "FILE", global = true)]
    peer_token_file: Option<PathBuf>,
}

impl PeerFlags {
    pub fn credentials(&self) -> Credentials {
        let mut credentials = Credentials::default();
        if let Some(path) = &self.peer_ca_file {
            credentials = credentials.ca_file(path);
        }
        if let (Some(certificate), Some(key)) = (&self.peer_cert_file, &self.peer_key_file) {
            credentials = credentials.certificate_files(certificate, key);
        }
        if let Some(path) = &self.peer_token_file {
            credentials = credentials.token_file(path);
        }
        credentials
    }
}

impl SecurityFlags {
    pub(crate) fn ca_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.client_ca_file.iter().chain(&self.peers.peer_ca_file)
    }

    pub(crate) fn authenticates(&self) -> bool {
        self.client_ca_file.is_some() || self.token_auth_file.is_some() || self.auth_kubernetes
    }

    pub(crate) fn check(&self, grpc: SocketAddr, http: SocketAddr) -> Result<(), Error> {
        let has_tls = self.tls_cert_file.is_some();
        let exposed = |address| self.is_exposed(address);
        let problem = if exposed(grpc) && !(has_tls && self.authenticates()) {
            "--grpc-listen is not on loopback, so it needs TLS (--tls-cert-file) and authentication \
             (--auth-kubernetes, --client-ca-file or --token-auth-file), or else --insecure"
        } else if self.tls_only && !has_tls {
            "--tls-only needs --tls-cert-file"
        } else if self.http_auth && !self.authenticates() {
            "--http-auth needs --auth-kubernetes, --client-ca-file or --token-auth-file"
        } else if self.http_auth && exposed(http) && !has_tls {
            "--http-auth off loopback needs --tls-cert-file, or else --insecure"
        } else {
            return Ok(());
        };
        Err(Error::Flags(problem))
    }

    /// Whether callers at this address must be authenticated over TLS.
    pub(crate) fn is_exposed(&self, address: SocketAddr) -> bool {
        !address.ip().to_canonical().is_loopback() && !self.insecure
    }

    pub(crate) fn acceptor(&self, protocol: &'static str) -> Result<Acceptor, Error> {
        let (Some(certificate), Some(key)) = (&self.tls_cert_file, &self.tls_private_key_file)
        else {
            return Ok(Acceptor::Plain);
        };
        let paths = [certificate, key].into_iter().chain(&self.client_ca_file).cloned().collect();
        Ok(Acceptor::from_files(paths, protocol)?)
    }
}
