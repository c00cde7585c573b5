//! The cluster's CA, and the credentials that an installer would issue from it.

use std::fs;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use serde_json::json;

use super::FOLDER;
use super::components::API_ADDRESS;

pub const DAY: Duration = Duration::from_hours(24);

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    pub(super) fn create() -> Self {
        let mut params = params("cluster-ca", &[], current());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap());
        write("ca.crt", ca.0.pem());
        write("ca.key", ca.0.key().serialize_pem());

        let hosts = [API_ADDRESS, "10.96.0.1", "kubernetes.default.svc"];
        write("apiserver.pem", ca.issue(self::params("kube-apiserver", &hosts, current())));
        let accounts = KeyPair::generate().unwrap();
        write("accounts.key", accounts.serialize_pem());
        write("accounts.pub", accounts.public_key_pem());
        ca
    }

    /// Writes `NAME.pem`, with the certificate and its key, and `NAME.kubeconfig`.
    pub fn enrol(&self, name: &str, user: &str, group: &str, valid: Range<SystemTime>) {
        let mut params = params(user, &[], valid);
        params.distinguished_name.push(DnType::OrganizationName, group);
        write(&format!("{name}.pem"), self.issue(params));

        let (pem, ca) = (format!("{FOLDER}/{name}.pem"), format!("{FOLDER}/ca.crt"));
        let server = format!("https://{API_ADDRESS}:6443");
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "node",
            "clusters": [{"name": "node", "cluster": {"server": server, "certificate-authority": ca}}],
            "users": [{"name": "node", "user": {"client-certificate": pem, "client-key": pem}}],
            "contexts": [{"name": "node", "context": {"cluster": "node", "user": "node"}}],
        });
        write(&format!("{name}.kubeconfig"), kubeconfig.to_string());
    }

    fn issue(&self, params: CertificateParams) -> String {
        let key = KeyPair::generate().unwrap();
        params.signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }
}

pub fn current() -> Range<SystemTime> {
    SystemTime::now() - DAY * 400..SystemTime::now() + DAY * 400
}

fn params(name: &str, hosts: &[&str], valid: Range<SystemTime>) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (valid.start.into(), valid.end.into());
    params
}

fn write(file: &str, contents: String) {
    fs::write(format!("{FOLDER}/{file}"), contents).unwrap();
}
