//! A SoftHSM token with the label purser.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{KeyPair, SignatureAlgorithm};
use tempfile::TempDir;

use crate::{run, tool};

pub const PIN: &str = "the-user-pin";

pub struct SoftHsm {
    pub folder: TempDir,
}

impl SoftHsm {
    pub async fn start() -> Self {
        let hsm = Self { folder: TempDir::new().unwrap() };
        let tokens = hsm.folder.path().join("tokens");
        fs::create_dir(&tokens).unwrap();
        fs::write(hsm.variable().1, format!("directories.tokendir = {}\n", tokens.display()))
            .unwrap();
        hsm.set_pin_file(PIN);
        hsm.util(&["--init-token", "--free", "--label=purser", "--so-pin=12345678"]).await;
        hsm
    }

    /// The library that came with softhsm2-util.
    pub fn module() -> PathBuf {
        let util = tool("softhsm2-util");
        let lib = Path::new(util.get_program()).ancestors().nth(2).unwrap().join("lib");
        let by_architecture = lib.join(format!("{}-linux-gnu", std::env::consts::ARCH));
        let places = [by_architecture, lib].map(|it| it.join("softhsm/libsofthsm2.so"));
        let found = places.into_iter().find(|it| it.exists());
        found.expect("libsofthsm2.so is missing: run the tests with tests/run, or install softhsm2")
    }

    /// What tells the module where the token is.
    pub fn variable(&self) -> (&'static str, PathBuf) {
        ("SOFTHSM2_CONF", self.folder.path().join("softhsm2.conf"))
    }

    pub fn flags(&self) -> [String; 2] {
        let pin = self.folder.path().join("pin");
        [("module", Self::module()), ("pin-file", pin)]
            .map(|(flag, path)| format!("--pkcs11-{flag}={}", path.display()))
    }

    /// Saved as Windows would.
    pub fn set_pin_file(&self, pin: &str) {
        let next = self.folder.path().join("next");
        fs::write(&next, format!("\u{feff}{pin}\r\n\r\n")).unwrap();
        fs::rename(next, self.folder.path().join("pin")).unwrap();
    }

    /// Puts a new key in the token, and returns the public half in PEM.
    pub async fn new_key(&self, label: &str, kind: &'static SignatureAlgorithm) -> String {
        let (key, file) = (KeyPair::generate_for(kind).unwrap(), self.folder.path().join("key"));
        fs::write(&file, key.serialize_pem()).unwrap();
        let id: String = label.bytes().map(|byte| format!("{byte:02x}")).collect();
        let import = ["--import", file.to_str().unwrap(), "--token=purser"];
        self.util(&[&import[..], &["--label", label, "--id", &id]].concat()).await;
        fs::remove_file(file).unwrap();
        key.public_key_pem()
    }

    async fn util(&self, args: &[&str]) {
        let mut command = tool("softhsm2-util");
        command.envs([self.variable()]).arg("--module").arg(Self::module()).args(["--pin", PIN]);
        run(command, args, "").await.success();
    }
}
