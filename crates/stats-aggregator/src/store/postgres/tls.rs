//! TLS to the server. The files are read for each connection, so they can be rotated.

use std::path::Path;
use std::sync::Arc;

use purser_transport::files::TextFile;
use purser_transport::pem;
use rustls::RootCertStore;
use rustls::sign::SingleCertAndKey;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls::{Verify, client_config};

#[derive(Default)]
pub(super) struct Tls {
    pub(super) verify: Verify,
    pub(super) root_cert: Option<String>,
    pub(super) cert: Option<String>,
    pub(super) key: Option<String>,
    pub(super) omits_sni: bool,
}

impl Tls {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let builder =
            client_config(self.verify, self.roots()?).map_err(|error| error.to_string())?;
        let mut config = match self.cert.as_deref().zip(self.key.as_deref()) {
            Some((cert, key)) => {
                let pair = pem::certified_key_in(&read("sslcert", cert)?, &read("sslkey", key)?);
                let pair =
                    pair.map_err(|error| format!("cannot use sslcert with sslkey: {error}"))?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = !self.omits_sni;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn roots(&self) -> Result<RootCertStore, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match self.root_cert.as_deref() {
            _ if self.verify == Verify::Nothing => return Ok(RootCertStore::empty()),
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(file) => pem::certificates_in(&read("sslrootcert", file)?)
                .map_err(|error| format!("cannot use sslrootcert {error}"))?,
        });
        if roots.is_empty() {
            return Err("no CA certificate was found; give one with sslrootcert=FILE".into());
        }
        Ok(roots)
    }
}

fn read(option: &str, file: &str) -> Result<TextFile, String> {
    TextFile::read(Path::new(file)).map_err(|error| format!("cannot read {option} {error}"))
}
