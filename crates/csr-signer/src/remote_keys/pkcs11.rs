//! A key in a PKCS#11 token.

use std::collections::HashMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, SHA384, SHA512, digest};
use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as ModuleError, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::AuthPin;
use parking_lot::Mutex;
use purser_certs_core::{KeyType, PublicKey, ecdsa_signature};
use purser_transport::files::{FileError, Reloading, TextFile};

use super::RemoteKeyFlags;
use super::location::ObjectUri;
use super::probed::Backend;
use crate::Error;

const PIN_REFUSED: &str =
    "the token refused the PIN, which is not tried again until its file changes";

pub(super) struct Module {
    library: Pkcs11,
    pin: Reloading<Arc<str>>,
    /// A token locks itself after a few wrong PINs, so each gets one try. Held while a session opens.
    refused_pins: Mutex<HashMap<Slot, Arc<str>>>,
}

pub(super) struct TokenKey {
    module: Arc<Module>,
    uri: ObjectUri,
    /// A session signs one thing at a time, so each call takes one.
    idle: Mutex<Vec<(Session, ObjectHandle)>>,
}

impl Module {
    pub(super) fn open(flags: &RemoteKeyFlags) -> Result<Option<Self>, Error> {
        let (Some(path), Some(pin)) = (&flags.pkcs11_module, &flags.pkcs11_pin_file) else {
            return Ok(None);
        };
        let pin = Reloading::open(vec![pin.clone()], |files| pin_in(&files[0]))?;
        let library = Pkcs11::new(path)
            .map_err(|error| Error::Flags(format!("cannot load --pkcs11-module: {error}")))?;
        Ok(Some(Self { library, pin, refused_pins: Mutex::default() }))
    }

    fn session(&self, uri: &ObjectUri) -> Result<Session, String> {
        let mut refused_pins = self.refused_pins.lock();
        // Not at the start, since a module may need its device for this.
        match self.library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
            Ok(()) | Err(ModuleError::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
            Err(error) => return Err(describe(error)),
        }
        let mut slots = self.library.get_slots_with_token().map_err(describe)?;
        slots.retain(|&slot| self.library.get_token_info(slot).is_ok_and(|it| uri.matches(&it)));
        let (slot, pin) = (only(&slots, "token")?, self.pin.get());
        if refused_pins.get(&slot) == Some(&pin) {
            return Err(PIN_REFUSED.into());
        }
        let session = self.library.open_ro_session(slot).map_err(describe)?;
        match session.login(UserType::User, Some(&AuthPin::from(&*pin))) {
            Ok(()) | Err(ModuleError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(session),
            Err(ModuleError::Pkcs11(
                RvError::PinIncorrect | RvError::PinInvalid | RvError::PinLenRange,
                _,
            )) => {
                refused_pins.insert(slot, pin);
                Err(PIN_REFUSED.into())
            }
            Err(error) => Err(describe(error)),
        }
    }
}

impl ObjectUri {
    fn matches(&self, token: &TokenInfo) -> bool {
        [
            (&self.token, token.label()),
            (&self.serial, token.serial_number()),
            (&self.model, token.model()),
            (&self.manufacturer, token.manufacturer_id()),
        ]
        .into_iter()
        .all(|(wanted, found)| wanted.as_ref().is_none_or(|wanted| wanted == found.as_bytes()))
    }
}

impl TokenKey {
    pub(super) fn new(module: Arc<Module>, uri: ObjectUri) -> Self {
        Self { module, uri, idle: Mutex::default() }
    }

    fn open(&self) -> Result<(Session, ObjectHandle), String> {
        let session = self.module.session(&self.uri)?;
        let mut template = vec![Attribute::Class(ObjectClass::PRIVATE_KEY)];
        template.extend(self.uri.object.clone().map(Attribute::Label));
        template.extend(self.uri.id.clone().map(Attribute::Id));
        let key = only(&session.find_objects(&template).map_err(describe)?, "private key")?;
        Ok((session, key))
    }
}

impl Backend for TokenKey {
    fn sign(&self, public_key: &PublicKey, message: &[u8]) -> Result<Vec<u8>, String> {
        let idle = self.idle.lock().pop();
        let (session, key) = idle.map_or_else(|| self.open(), Ok)?;
        // Many tokens have ECDSA only without a hash.
        let ecdsa = |hash| {
            let raw = session.sign(&Mechanism::Ecdsa, key, digest(hash, message).as_ref());
            raw.map(|raw| ecdsa_signature(&raw))
        };
        let signed = match public_key.key_type() {
            KeyType::Rsa { .. } => session.sign(&Mechanism::Sha256RsaPkcs, key, message),
            KeyType::P384 => ecdsa(&SHA384),
            KeyType::P521 => ecdsa(&SHA512),
            _ => ecdsa(&SHA256),
        };
        match &signed {
            Ok(_) => self.idle.lock().push((session, key)),
            // What broke one session has broken the others.
            Err(_) => self.idle.lock().clear(),
        }
        signed.map_err(describe)
    }
}

fn only<T: Copy>(found: &[T], what: &str) -> Result<T, String> {
    match found {
        [one] => Ok(*one),
        [] => Err(format!("no {what} matches the pkcs11: URI")),
        _ => Err(format!("more than one {what} matches the pkcs11: URI")),
    }
}

/// The library's own text is a paragraph of the standard.
fn describe(error: ModuleError) -> String {
    match error {
        ModuleError::Pkcs11(code, function) => format!("PKCS#11 {function:?} gave {code:?}"),
        other => other.to_string(),
    }
}

fn pin_in(file: &TextFile) -> Result<Arc<str>, FileError> {
    let pin = file.text.trim();
    let is_one_line = !pin.is_empty() && !pin.contains(['\r', '\n']);
    is_one_line.then(|| pin.into()).ok_or_else(|| file.error("must hold one PIN and nothing else"))
}
