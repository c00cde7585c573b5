//! A CA, and a folder of the files that services and callers are given.

use std::fs;
use std::path::Path;

use purser_service::Credentials;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub struct Pki {
    ca: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Default for Pki {
    fn default() -> Self {
        Self::new()
    }
}

impl Pki {
    pub fn new() -> Self {
        let pki = Self { ca: new_ca(), folder: TempDir::new().unwrap() };
        pki.write_ca_and_server();
        pki
    }

    /// Replaces the CA and the server's certificate.
    pub fn rotate(&mut self) {
        self.ca = new_ca();
        self.write_ca_and_server();
    }

    fn write_ca_and_server(&self) {
        self.write("ca.crt", &self.ca.pem());
        let _ = self.issue("server", "", 4000);
    }

    /// Writes `USER.crt` and `USER.key`, valid for loopback until the start of `year`.
    pub fn issue(&self, user: &str, group: &str, year: i32) -> Credentials {
        let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let certificate =
            self.write(&format!("{user}.crt"), &params.signed_by(&key, &self.ca).unwrap().pem());
        self.anonymous().certificate_files(
            certificate,
            self.write(&format!("{user}.key"), &key.serialize_pem()),
        )
    }

    pub fn anonymous(&self) -> Credentials {
        Credentials::default().ca_file(self.path("ca.crt"))
    }

    pub fn with_token(&self, file: &str, token: &str) -> Credentials {
        self.anonymous().token_file(self.write(file, token))
    }

    /// Saves a file as Windows would, and replaces it as a Secret's update does, in one step.
    pub fn write(&self, file: &str, text: &str) -> String {
        fs::write(self.path("next"), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")))
            .unwrap();
        fs::rename(self.path("next"), self.path(file)).unwrap();
        self.path(file)
    }

    /// A copy that curl and grpcurl can read.
    pub fn clean_copy(&self, file: &str) -> String {
        let copy = self.path(&format!("clean-{file}"));
        fs::write(
            &copy,
            fs::read_to_string(self.path(file)).unwrap().replace(['\u{feff}', '\r'], ""),
        )
        .unwrap();
        copy
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).to_str().unwrap().into()
    }

    /// Starts a service with TLS. In `args`, `@` stands for this folder.
    pub async fn serve(&self, name: &str, args: &[&str]) -> crate::Running {
        let args = self.expand(
            &[&["--tls-cert-file=@server.crt", "--tls-private-key-file=@server.key"], args]
                .concat(),
        );
        let mut command = crate::binary(name);
        command.env("RUST_LOG", "debug").args(args);
        let service = crate::Running::spawn(command, &[]);
        crate::eventually("the service to listen", async || {
            Some(service.process.log()).filter(|log| !log.contains("listening")).map_or(Ok(()), Err)
        })
        .await;
        service
    }

    pub fn expand(&self, args: &[&str]) -> Vec<String> {
        args.iter().map(|arg| arg.replace('@', &self.path(""))).collect()
    }
}

pub fn new_ca() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// `args` are split at spaces.
pub async fn openssl(folder: &Path, args: &str) -> String {
    let mut command = crate::tool("openssl");
    command.current_dir(folder);
    crate::run(command, &args.split(' ').collect::<Vec<_>>(), "").await.success()
}

/// Writes `NAME.crt` as X.509 v1, and `NAME.key`. `signing` are the options of `openssl x509` that
/// name the issuer and the life. Since 3.2 OpenSSL writes v1 only for `req -x509v1`.
pub async fn v1_certificate(folder: &Path, name: &str, subject: &str, signing: &str) {
    let new = format!("req -new -newkey rsa:2048 -nodes -keyout {name}.key -subj {subject}");
    if openssl(folder, "version").await.split(' ').nth(1).is_some_and(|it| it < "3.2") {
        openssl(folder, &format!("{new} -out {name}.csr")).await;
        openssl(folder, &format!("x509 -req -in {name}.csr -out {name}.crt {signing}")).await;
    } else {
        let signing = signing.replace(&format!("-key {name}.key "), "");
        openssl(folder, &format!("{new} -x509v1 -config /dev/null -out {name}.crt {signing}"))
            .await;
    }
    let text = openssl(folder, &format!("x509 -noout -text -in {name}.crt")).await;
    assert!(text.contains("Version: 1 "), "{text}");
}
