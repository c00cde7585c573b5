//! A key held elsewhere, and whether it answers.
//!
//! While it does not, its signer is not ready, so requests wait at no cost. A probe finds out when
//! it is back.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use purser_certs_core::{KeyState, PublicKey, SignError, SigningKey};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

/// No certificate begins like this, so its signature is good for nothing.
const PROBE: &[u8] = b"purser checks that this key signs";
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const WHILE_AVAILABLE: Duration = Duration::from_secs(60);
const WHILE_UNAVAILABLE: Duration = Duration::from_secs(2);

pub(super) trait Backend: Send + Sync {
    /// As [`SigningKey::sign`]. An error must hold nothing secret.
    fn sign(&self, public_key: &PublicKey, message: &[u8]) -> Result<Vec<u8>, String>;
}

pub(super) struct ProbedKey(Arc<Shared>);

pub(super) struct WeakKey(Weak<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    public_key: PublicKey,
    state: Mutex<KeyState>,
}

impl ProbedKey {
    pub(super) fn start(
        backend: Box<dyn Backend>,
        public_key: PublicKey,
        runtime: &Handle,
    ) -> Self {
        let key = Self(Shared { backend, public_key, state: KeyState::Unknown.into() }.into());
        runtime.spawn(key.downgrade().probe());
        key
    }

    pub(super) fn downgrade(&self) -> WeakKey {
        WeakKey(Arc::downgrade(&self.0))
    }
}

impl WeakKey {
    pub(super) fn upgrade(&self) -> Option<ProbedKey> {
        self.0.upgrade().map(ProbedKey)
    }

    /// Ends when no CA uses the key any more.
    async fn probe(self) {
        let mut due = Instant::now();
        while let Some(ProbedKey(shared)) = self.upgrade() {
            if *shared.state.lock() != KeyState::Available || due <= Instant::now() {
                let key = ProbedKey(shared.clone());
                let mut probing = spawn_blocking(move || key.sign(PROBE));
                if timeout(PROBE_TIMEOUT, &mut probing).await.is_err() {
                    let silence = SignError(format!("no answer within {PROBE_TIMEOUT:?}"));
                    *shared.state.lock() = KeyState::Unavailable(silence);
                    // Awaited, so that a key that hangs takes one thread.
                    let _ = probing.await;
                }
                due = Instant::now() + WHILE_AVAILABLE;
            }
            drop(shared);
            sleep(WHILE_UNAVAILABLE).await;
        }
    }
}

impl SigningKey for ProbedKey {
    fn public_key(&self) -> &PublicKey {
        &self.0.public_key
    }

    /// Every signature is checked. The guards judge a CA by its certificate, so a certificate for
    /// another key must not get this one to sign.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, SignError> {
        let Shared { backend, public_key, state } = &*self.0;
        let signed = backend.sign(public_key, message).map_err(SignError).and_then(|signature| {
            let mismatch = || SignError("it is not the key of the CA's certificate".into());
            public_key.verifies(message, &signature).then_some(signature).ok_or_else(mismatch)
        });
        *state.lock() = match &signed {
            Ok(_) => KeyState::Available,
            Err(error) => KeyState::Unavailable(error.clone()),
        };
        signed
    }

    fn state(&self) -> KeyState {
        self.0.state.lock().clone()
    }
}
