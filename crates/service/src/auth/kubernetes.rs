//! Asks the API server who holds a token and what they may do, and remembers briefly.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::identity::{Identity, Proof, fingerprint};
use super::{Denied, Right};
use crate::{Cluster, error_chain};

/// A token for this audience is worthless at the API server, should we leak it.
const AUDIENCE: &str = "purser";
const REMEMBER_YES: Duration = Duration::from_secs(30);
const REMEMBER_NO: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 4096;
/// A cap, so that a flood of made-up tokens is not passed on to the API server.
const MAX_REVIEWS_IN_FLIGHT: usize = 4;
const MAX_STRANGERS_WAITING: usize = 64;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Reviewer {
    cluster: Cluster,
    service: &'static str,
    identities: Memory<[u8; 32], Arc<Identity>>,
    permissions: Memory<(Arc<Identity>, Right), ()>,
}

impl Reviewer {
    pub(super) fn new(cluster: Cluster, service: &'static str) -> Self {
        Self { cluster, service, identities: Memory::new(), permissions: Memory::new() }
    }

    pub(super) async fn identify(&self, token: &str) -> Result<Option<Arc<Identity>>, Denied> {
        let review = async {
            match self.review_token(token, Some(AUDIENCE)).await? {
                None => self.review_token(token, None).await,
                found => Ok(found),
            }
        };
        self.identities.get_or_ask(fingerprint(token), review).await
    }

    pub(super) async fn allows(
        &self,
        identity: &Arc<Identity>,
        right: Right,
    ) -> Result<bool, Denied> {
        Ok(self
            .permissions
            .get_or_ask((identity.clone(), right), self.review_access(identity, right))
            .await?
            .is_some())
    }

    /// With no audience, the token must be for the API server itself.
    async fn review_token(
        &self,
        token: &str,
        audience: Option<&str>,
    ) -> kube::Result<Option<Arc<Identity>>> {
        let audiences = audience.map(|audience| vec![audience.to_owned()]);
        let review = TokenReview {
            spec: TokenReviewSpec { token: token.to_owned().into(), audiences: audiences.clone() },
            ..TokenReview::default()
        };
        let answer = Api::<TokenReview>::all(self.cluster.client.clone())
            .create(&PostParams::default(), &review)
            .await?;
        let status = answer.status.filter(|status| {
            status.authenticated == Some(true)
                && (audiences.is_none() || status.audiences == audiences)
        });
        Ok(status.and_then(|status| status.user).and_then(|user| {
            let (name, groups) = (user.username?, user.groups.unwrap_or_default());
            Some(Arc::new(Identity {
                proof: Proof::Kubernetes,
                name,
                uid: user.uid,
                groups,
                extra: user.extra,
            }))
        }))
    }

    async fn review_access(&self, identity: &Identity, right: Right) -> kube::Result<Option<()>> {
        let spec = SubjectAccessReviewSpec {
            user: Some(identity.name.clone()),
            uid: identity.uid.clone(),
            groups: Some(identity.groups.clone()),
            extra: identity.extra.clone(),
            resource_attributes: Some(ResourceAttributes {
                group: Some("purser.dev".into()),
                resource: Some("services".into()),
                namespace: Some(self.cluster.namespace.clone()),
                name: Some(self.service.into()),
                verb: Some(right.verb().into()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::<SubjectAccessReview>::all(self.cluster.client.clone())
            .create(&PostParams::default(), &review)
            .await?;
        Ok(answer.status.filter(|status| status.allowed).map(drop))
    }
}

/// Recent answers, where `None` is a no.
struct Memory<K, V> {
    answers: Mutex<HashMap<K, (Option<V>, Instant)>>,
    /// Permits for callers that were never allowed. Known callers have their own, and do not queue.
    strangers: Semaphore,
    stranger_turns: Semaphore,
    turns: Semaphore,
}

impl<K: Eq + Hash, V: Clone> Memory<K, V> {
    fn new() -> Self {
        Self {
            answers: Mutex::default(),
            strangers: Semaphore::new(MAX_STRANGERS_WAITING),
            stranger_turns: Semaphore::new(MAX_REVIEWS_IN_FLIGHT),
            turns: Semaphore::new(MAX_REVIEWS_IN_FLIGHT),
        }
    }

    async fn get_or_ask(
        &self,
        key: K,
        ask: impl Future<Output = kube::Result<Option<V>>>,
    ) -> Result<Option<V>, Denied> {
        if let Some(answer) = self.get(&key) {
            return Ok(answer);
        }
        let is_known = self.answers.lock().get(&key).is_some_and(|(answer, _)| answer.is_some());
        let _place = (!is_known)
            .then(|| self.strangers.try_acquire())
            .transpose()
            .map_err(|_| Denied::Unavailable)?;
        let asking = async {
            let _turn = if is_known { &self.turns } else { &self.stranger_turns }.acquire().await;
            // Another call may have asked the same while this one waited.
            if let Some(answer) = self.get(&key) {
                return Ok(answer);
            }
            ask.await
                .inspect(|answer| self.remember(key, answer.clone()))
                .map_err(|error| error_chain(&error))
        };
        timeout(REVIEW_TIMEOUT, asking)
            .await
            .unwrap_or_else(|_| Err("no answer in time".into()))
            .map_err(|error| {
                tracing::warn!(error, "cannot ask the API server about a caller");
                Denied::Unavailable
            })
    }

    fn get(&self, key: &K) -> Option<Option<V>> {
        self.answers
            .lock()
            .get(key)
            .filter(|(_, until)| Instant::now() < *until)
            .map(|(answer, _)| answer.clone())
    }

    fn remember(&self, key: K, answer: Option<V>) {
        let (mut answers, now) = (self.answers.lock(), Instant::now());
        if answers.len() >= MAX_REMEMBERED {
            // Refusals go first, since anyone can fill the table with those.
            answers.retain(|_, (answer, until)| answer.is_some() && now < *until + REMEMBER_YES);
        }
        if answers.len() < MAX_REMEMBERED {
            let until = now + if answer.is_some() { REMEMBER_YES } else { REMEMBER_NO };
            answers.insert(key, (answer, until));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn strangers_cannot_keep_a_known_caller_waiting() {
        let memory = Memory::new();
        let renew = || memory.get_or_ask(0, async { Ok(Some(())) });
        renew().await.unwrap();
        tokio::time::advance(REMEMBER_YES).await;

        let stranger = |key| {
            Box::pin(tokio::task::unconstrained(memory.get_or_ask(key, std::future::pending())))
        };
        let mut line: Vec<_> = (1..=MAX_STRANGERS_WAITING).map(stranger).collect();
        assert!(line.iter_mut().all(|waiting| waiting.now_or_never().is_none()));
        assert!(matches!(stranger(usize::MAX).now_or_never(), Some(Err(Denied::Unavailable))));
        assert!(matches!(renew().now_or_never(), Some(Ok(Some(())))));
    }

    #[tokio::test(start_paused = true)]
    async fn answers_are_remembered_briefly_and_refusals_cannot_push_them_out() {
        let memory = Memory::new();
        let ask = async |key, answer| memory.get_or_ask(key, async { Ok(answer) }).await.unwrap();
        assert_eq!(ask(0, Some("yes")).await, Some("yes"));
        for key in 1..3 * MAX_REMEMBERED {
            ask(key, None).await;
        }
        assert!(memory.answers.lock().len() <= MAX_REMEMBERED);
        assert_eq!(ask(0, None).await, Some("yes"));

        tokio::time::advance(REMEMBER_YES).await;
        assert_eq!(ask(0, None).await, None);
        assert_eq!(ask(0, Some("again")).await, None);
        tokio::time::advance(REMEMBER_NO).await;
        assert_eq!(ask(0, Some("again")).await, Some("again"));
    }
}
