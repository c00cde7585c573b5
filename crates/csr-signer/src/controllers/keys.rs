//! Calls the CAs' keys. One that is slow holds up only the requests that need it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use purser_certs_core::{Ca, CertificateTemplate, Issued, PublicKey, SignError, TbsCertificate};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// The right to have one signature under way with a key.
pub(super) type KeyPermit = Arc<OwnedSemaphorePermit>;

pub(super) struct Keys {
    permits_for_each: usize,
    deadline: Duration,
    /// Has a key only while someone holds or awaits one of its permits.
    permits: Mutex<HashMap<PublicKey, Weak<Semaphore>>>,
}

impl Keys {
    pub(super) fn new(permits_for_each: usize, deadline: Duration) -> Self {
        Self { permits_for_each, deadline, permits: Mutex::default() }
    }

    pub(super) async fn permit(&self, ca: &Ca) -> Option<KeyPermit> {
        let semaphore = {
            let (mut permits, key) = (self.permits.lock(), ca.0.key().public_key());
            permits.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let new = Arc::new(Semaphore::new(self.permits_for_each));
                permits.retain(|_, it| it.strong_count() > 0);
                permits.insert(key.clone(), Arc::downgrade(&new));
                new
            })
        };
        semaphore.acquire_owned().await.ok().map(Arc::new)
    }

    pub(super) async fn issue(
        &self,
        ca: &Ca,
        template: &CertificateTemplate,
        permit: Option<KeyPermit>,
    ) -> Result<Issued, String> {
        let unsigned =
            ca.0.build(template, Timestamp::now(), rand::random()).map_err(|it| it.to_string())?;
        self.sign(ca, unsigned, permit).await.map_err(|error| error.to_string())
    }

    /// With a permit, signs on a thread of its own. A call that passes the deadline keeps its permit
    /// until it returns, so a key that hangs takes no more threads than it has permits.
    async fn sign(
        &self,
        ca: &Ca,
        unsigned: TbsCertificate,
        permit: Option<KeyPermit>,
    ) -> Result<Issued, SignError> {
        let authority = ca.0.clone();
        let sign = move || authority.key().sign(unsigned.der()).map(|it| unsigned.assemble(&it));
        let Some(permit) = permit else { return sign() };
        match timeout(self.deadline, spawn_blocking(move || (sign(), permit).0)).await {
            Ok(signed) => signed.map_err(|error| SignError(error.to_string()))?,
            Err(_) => Err(SignError(format!("no answer within {:?}", self.deadline))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use futures::FutureExt;
    use purser_certs_core::{Authority, Certificate, SigningKey};

    use super::*;

    /// Signs once the other end of its channel is dropped.
    struct Remote(PublicKey, Mutex<Receiver<()>>);

    impl SigningKey for Remote {
        fn public_key(&self) -> &PublicKey {
            &self.0
        }

        fn sign(&self, _: &[u8]) -> Result<Vec<u8>, SignError> {
            let _ = self.1.lock().recv();
            Ok(vec![1])
        }
    }

    fn remote_ca(answers: Receiver<()>) -> (Ca, TbsCertificate) {
        let (mut params, pair) =
            (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let certificate = Certificate::from_der(params.self_signed(&pair).unwrap().der()).unwrap();
        let public_key =
            PublicKey::from_der(&rcgen::PublicKeyData::subject_public_key_info(&pair)).unwrap();
        let key = Box::new(Remote(public_key.clone(), answers.into()));
        let authority = Authority::new(vec![certificate], key).unwrap();
        let (subject, names, usages, requested_lifetime, longest_lifetime, validity) =
            Default::default();
        let template = CertificateTemplate {
            subject,
            names,
            public_key,
            usages,
            requested_lifetime,
            longest_lifetime,
            validity,
        };
        let unsigned = authority.build(&template, jiff::Timestamp::now(), 1).unwrap();
        (Ca(authority.into()), unsigned)
    }

    #[tokio::test]
    async fn a_key_that_hangs_meets_its_deadline_and_holds_up_only_itself() {
        let ((release, answers), mut keys) = (channel(), Keys::new(1, Duration::from_millis(10)));
        let ((hung, unsigned), (other, its_own)) = (remote_ca(answers), remote_ca(channel().1));
        let error = keys.sign(&hung, unsigned, keys.permit(&hung).await).await.unwrap_err();
        assert_eq!(error.to_string(), "the CA key did not sign: no answer within 10ms");
        assert!(keys.permit(&hung).now_or_never().is_none());

        keys.deadline = Duration::from_secs(60);
        keys.sign(&other, its_own, keys.permit(&other).await).await.unwrap();
        drop(release);
        assert!(keys.permit(&hung).await.is_some());
    }
}
