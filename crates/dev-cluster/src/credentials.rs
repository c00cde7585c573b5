//! The keys, certificates and kubeconfigs of a throwaway cluster.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::json;

use crate::error::{Error, cannot};

pub(crate) const CA_CERT: &str = "ca.crt";
pub(crate) const CA_KEY: &str = "ca.key";
pub(crate) const SERVING_CERT: &str = "apiserver.crt";
pub(crate) const SERVING_KEY: &str = "apiserver.key";
pub(crate) const ACCOUNT_KEY: &str = "service-accounts.key";
pub(crate) const ACCOUNT_PUBLIC_KEY: &str = "service-accounts.pub";
pub(crate) const TOKENS: &str = "tokens.csv";

pub(crate) struct Credentials {
    folder: PathBuf,
    server: String,
    ca_pem: String,
    token: String,
}

impl Credentials {
    /// Writes everything that the API server needs into `folder`.
    pub(crate) fn generate(folder: &Path, server: String) -> Result<Self, Error> {
        let mut ca = named("purser-dev-ca", &[])?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut serving = named("kube-apiserver", &["127.0.0.1", "localhost"])?;
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let (serving_key, account_key) = (KeyPair::generate()?, KeyPair::generate()?);

        let token = format!("{:032x}", rand::random::<u128>());
        let credentials = Self { folder: folder.to_owned(), server, ca_pem: ca.pem(), token };
        credentials.write(CA_CERT, &credentials.ca_pem)?;
        credentials.write(CA_KEY, &ca.key().serialize_pem())?;
        credentials.write(SERVING_CERT, &serving.signed_by(&serving_key, &ca)?.pem())?;
        credentials.write(SERVING_KEY, &serving_key.serialize_pem())?;
        credentials.write(ACCOUNT_KEY, &account_key.serialize_pem())?;
        credentials.write(ACCOUNT_PUBLIC_KEY, &account_key.public_key_pem())?;
        credentials
            .write(TOKENS, &format!("{},admin,admin,system:masters\n", credentials.token))?;
        Ok(credentials)
    }

    /// The administrator's kubeconfig, or one that acts as a user in some groups.
    pub(crate) fn write_kubeconfig(
        &self,
        file: &str,
        acting_as: Option<(&str, &[&str])>,
    ) -> Result<PathBuf, Error> {
        let mut user = json!({"token": self.token});
        if let Some((name, groups)) = acting_as {
            user["as"] = json!(name);
            user["as-groups"] = json!(groups);
        }
        let cluster = json!({"server": self.server, "certificate-authority-data": BASE64.encode(&self.ca_pem)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "purser-dev",
            "clusters": [{"name": "purser-dev", "cluster": cluster}],
            "users": [{"name": "purser-dev", "user": user}],
            "contexts": [{"name": "purser-dev", "context": {"cluster": "purser-dev", "user": "purser-dev"}}],
        });
        self.write(file, &format!("{kubeconfig:#}\n"))
    }

    fn write(&self, file: &str, contents: &str) -> Result<PathBuf, Error> {
        let path = self.folder.join(file);
        fs::write(&path, contents).map_err(cannot(format!("write {}", path.display())))?;
        Ok(path)
    }
}

fn named(common_name: &str, hosts: &[&str]) -> Result<CertificateParams, rcgen::Error> {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_after = rcgen::date_time_ymd(2099, 1, 1);
    Ok(params)
}
