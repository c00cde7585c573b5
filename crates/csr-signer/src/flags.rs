//! The command line. Each part of the service is off until a flag turns it on.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser};
use ipnet::IpNet;
use purser_certs_core::serving::{Grant, Host, NameTemplate, Policy};
use purser_certs_core::{BuiltinSigner, custom};
use purser_controller::ControllerFlags;
use purser_kubernetes_core::is_dns_name;
use purser_service::flags::trimmed;
use purser_service::{ServiceFlags, flags};

use crate::remote_keys::RemoteKeyFlags;

/// Approves, signs and cleans CertificateSigningRequests
#[derive(Parser, Clone, Debug)]
#[command(name = "csr-signer", version = env!("PURSER_VERSION"))]
pub struct Flags {
    #[command(flatten)]
    pub(crate) service: ServiceFlags<7072, 9072>,

    #[command(flatten)]
    pub(crate) controller: ControllerFlags,

    /// Approve kubelet client certificates for requesters that RBAC allows them
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_value = "false", default_missing_value = "true")]
    pub(crate) approve_node_clients: bool,

    /// Delete requests, of any signer, once they are old
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_value = "false", default_missing_value = "true")]
    pub(crate) clean_requests: bool,

    /// Serve Signer objects whose signer names are in these domains
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', value_parser = domain)]
    pub(crate) signer_domains: Vec<String>,

    /// Further CA certificates that no Signer may use
    #[arg(long, value_name = "FILE", value_delimiter = ',', value_parser = trimmed::<PathBuf>)]
    pub(crate) protected_ca_files: Vec<PathBuf>,

    /// The Secret in purser's namespace in which the Signers' CAs and their rotations are stored
    #[arg(long, value_name = "NAME", default_value = "purser-signer-cas", value_parser = object_name)]
    pub(crate) signer_ca_store: String,

    #[command(flatten)]
    pub(crate) signing: SigningFlags,

    #[command(flatten)]
    pub(crate) remote_keys: RemoteKeyFlags,

    #[command(flatten)]
    pub(crate) serving: ServingFlags,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Signing")]
pub(crate) struct SigningFlags {
    /// The CA for all four built-in signers: one certificate, a chain or a bundle
    #[arg(long, value_name = "FILE")]
    cluster_signing_cert_file: Option<PathBuf>,
    /// Its private key. This and each flag like it also takes a vault: or pkcs11: key
    #[arg(long, value_name = "FILE")]
    cluster_signing_key_file: Option<PathBuf>,

    /// The longest lifetime of a certificate from a built-in signer
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "8760h")]
    pub(crate) cluster_signing_duration: Duration,

    /// The CA for kubernetes.io/kube-apiserver-client alone
    #[arg(long, value_name = "FILE")]
    cluster_signing_kube_apiserver_client_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    cluster_signing_kube_apiserver_client_key_file: Option<PathBuf>,

    /// The CA for kubernetes.io/kube-apiserver-client-kubelet alone
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_client_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_client_key_file: Option<PathBuf>,

    /// The CA for kubernetes.io/kubelet-serving alone
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_serving_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_serving_key_file: Option<PathBuf>,

    /// The CA for kubernetes.io/legacy-unknown alone
    #[arg(long, value_name = "FILE")]
    cluster_signing_legacy_unknown_cert_file: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    cluster_signing_legacy_unknown_key_file: Option<PathBuf>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Kubelet serving certificates")]
pub(crate) struct ServingFlags {
    /// Approve kubelet serving certificates whose names the flags below vouch for
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(require_equals = true, default_value = "false", default_missing_value = "true")]
    approve_kubelet_serving: bool,

    /// Names that a node may have, such as {node},{host}.example.com,ip-{ip}.ec2.internal
    #[arg(long, value_name = "TEMPLATE", value_delimiter = ',')]
    kubelet_serving_dns_names: Vec<NameTemplate>,

    /// Ranges in which a node may have the addresses that it lists
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = trimmed::<IpNet>)]
    kubelet_serving_cidrs: Vec<IpNet>,

    /// A name or an address for one node
    #[arg(long, value_name = "NODE=HOST", value_delimiter = ',')]
    kubelet_serving_grants: Vec<Grant>,

    /// Further names and addresses of the API server, such as its load balancer's
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = trimmed::<Host>)]
    apiserver_hosts: Vec<Host>,

    /// Where Services get their addresses, for a cluster with no ServiceCIDR objects
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = trimmed::<IpNet>)]
    pub(crate) service_cluster_ip_range: Vec<IpNet>,
}

/// A certificate file and a key file, and the signers that use them.
pub(crate) struct Pair {
    pub(crate) signers: &'static [BuiltinSigner],
    pub(crate) files: [PathBuf; 2],
}

impl Flags {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.signing.cluster_signing_duration < Duration::from_secs(1) {
            return Err("--cluster-signing-duration must be at least 1s".into());
        }
        let vouches_for_nothing = |policy: Policy| {
            policy.names.is_empty() && policy.ranges.is_empty() && policy.grants.is_empty()
        };
        if self.serving.policy().is_some_and(vouches_for_nothing) {
            return Err("--approve-kubelet-serving needs --kubelet-serving-dns-names, \
                        --kubelet-serving-cidrs or --kubelet-serving-grants"
                .into());
        }
        Ok(())
    }
}

impl SigningFlags {
    pub(crate) fn pairs(&self) -> Result<Vec<Pair>, String> {
        use BuiltinSigner::{ApiServerClient, KubeletClient, KubeletServing, LegacyUnknown};
        let given: [(&str, &'static [BuiltinSigner], _, _); 5] = [
            (
                "",
                &BuiltinSigner::ALL,
                &self.cluster_signing_cert_file,
                &self.cluster_signing_key_file,
            ),
            (
                "-kube-apiserver-client",
                &[ApiServerClient],
                &self.cluster_signing_kube_apiserver_client_cert_file,
                &self.cluster_signing_kube_apiserver_client_key_file,
            ),
            (
                "-kubelet-client",
                &[KubeletClient],
                &self.cluster_signing_kubelet_client_cert_file,
                &self.cluster_signing_kubelet_client_key_file,
            ),
            (
                "-kubelet-serving",
                &[KubeletServing],
                &self.cluster_signing_kubelet_serving_cert_file,
                &self.cluster_signing_kubelet_serving_key_file,
            ),
            (
                "-legacy-unknown",
                &[LegacyUnknown],
                &self.cluster_signing_legacy_unknown_cert_file,
                &self.cluster_signing_legacy_unknown_key_file,
            ),
        ];
        let mut pairs = Vec::new();
        for (infix, signers, certificate, key) in given {
            let flag = format!("--cluster-signing{infix}");
            match (certificate.clone(), key.clone()) {
                (None, None) => {}
                (Some(_), Some(_))
                    if !infix.is_empty() && self.cluster_signing_cert_file.is_some() =>
                {
                    return Err(format!(
                        "{flag}-cert-file cannot be mixed with --cluster-signing-cert-file"
                    ));
                }
                (Some(certificate), Some(key)) => {
                    pairs.push(Pair { signers, files: [certificate, key] })
                }
                _ => return Err(format!("{flag}-cert-file and {flag}-key-file go together")),
            }
        }
        Ok(pairs)
    }
}

impl ServingFlags {
    pub(crate) fn policy(&self) -> Option<Policy> {
        self.approve_kubelet_serving.then(|| Policy {
            names: self.kubelet_serving_dns_names.clone(),
            ranges: self.kubelet_serving_cidrs.clone(),
            grants: self.kubelet_serving_grants.clone(),
            api_servers: self.apiserver_hosts.clone(),
        })
    }
}

fn domain(text: &str) -> Result<String, &'static str> {
    custom::check_domain(text.trim()).map(|()| text.trim().to_owned())
}

fn object_name(text: &str) -> Result<String, &'static str> {
    is_dns_name(text).then(|| text.to_owned()).ok_or("expected a lower-case name")
}
