//! One call of the webhook, against every quota that has a say.
//!
//! The API server calls once for each quota that selects the namespace, all at the same time. Each
//! call books in all of them, in one order, and takes its bookings back if one refuses. A ledger
//! charges the calls for one object once.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use purser_controller::Tolerant;
use purser_quota_core::DecodeError;
use purser_quota_core::cluster_quota::{Delay, Enforcement, Refusal, Request, Verdict};
use purser_stats_client::{Outcome, Stat};
use tokio::time::{Instant, timeout_at};

use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::ledgers::{LedgerHandle, Unavailable};
use crate::cluster_quota::resources::{self, ClusterQuota};

/// How long a request waits for the counter.
const PATIENCE: Duration = Duration::from_secs(8);
/// Within the time that the registration gives a call.
const DEADLINE: Duration = Duration::from_secs(13);

pub(super) enum Decision {
    Admitted,
    Warned(String),
    Refused(String),
    Failed(String),
}

/// What became of a request, as the quota that was called sees it.
enum Finding {
    Within,
    /// It adds nothing, or the quota no longer covers it.
    Unconcerned,
    Warned(Refusal),
    Refused {
        by: String,
        refusal: Refusal,
    },
}

pub(super) async fn decide(
    shared: &Arc<ClusterQuotas>,
    quota: &str,
    namespace: &str,
    request: Result<Request, DecodeError>,
) -> Decision {
    let began = Instant::now();
    let finding = match request {
        Ok(request) => Call { shared, quota, request: Arc::new(request), began }.run().await,
        Err(error) => Err(Unavailable(format!("the object cannot be evaluated: {error:.200}"))),
    };
    let warns = shared.quota(quota).is_some_and(|it| it.enforcement() == Enforcement::Warn);
    let (outcome, rule, decision) = match finding {
        Ok(Finding::Within) => (Outcome::Pass, "within", Decision::Admitted),
        Ok(Finding::Unconcerned) => (Outcome::Skip, "unconcerned", Decision::Admitted),
        Ok(Finding::Warned(it)) => {
            (Outcome::Warn, it.cause(), Decision::Warned(it.message(quota, namespace)))
        }
        Ok(Finding::Refused { by, refusal }) if by == quota => {
            (Outcome::Fail, refusal.cause(), Decision::Refused(refusal.message(quota, namespace)))
        }
        Ok(Finding::Refused { .. }) if warns => (Outcome::Skip, "other-quota", Decision::Admitted),
        Ok(Finding::Refused { by, refusal }) => {
            (Outcome::Skip, "other-quota", Decision::Refused(refusal.message(&by, namespace)))
        }
        Err(error) => {
            let message = format!("cannot check quota {quota}: {error}");
            (
                Outcome::Error,
                "error",
                if warns { Decision::Warned(message) } else { Decision::Failed(message) },
            )
        }
    };
    let blocked = matches!((outcome, &decision), (Outcome::Fail, _) | (_, Decision::Failed(_)));
    let stat = Stat::new(format!("clusterquota/{quota}")).namespace(namespace).rule(rule);
    let stat =
        stat.validation_time(began.elapsed()).rules_applied((outcome != Outcome::Skip).into());
    shared.state.controller.record(stat.outcome(outcome).blocked(blocked));
    shared.metrics.review(outcome, began.elapsed());
    decision
}

struct Call<'a> {
    shared: &'a Arc<ClusterQuotas>,
    /// The quota for which the API server made this call.
    quota: &'a str,
    request: Arc<Request>,
    began: Instant,
}

impl Call<'_> {
    async fn run(&self) -> Result<Finding, Unavailable> {
        if self.request.adds_nothing() {
            return Ok(Finding::Unconcerned);
        }
        let mut asked = Vec::new();
        let finding = timeout_at(self.began + DEADLINE, self.book_all(&mut asked)).await;
        let finding = finding.unwrap_or_else(|_| Err(Unavailable("no answer in time".into())));
        if matches!(finding, Err(_) | Ok(Finding::Refused { .. })) {
            // What cannot be taken back expires.
            let cancels = join_all(asked.iter().map(|desk| desk.cancel(&self.request)));
            let _ = timeout_at(self.began + DEADLINE + Duration::from_secs(1), cancels).await;
        }
        finding
    }

    /// Adds to `booked` each desk that may hold a booking.
    async fn book_all(&self, booked: &mut Vec<Arc<LedgerHandle>>) -> Result<Finding, Unavailable> {
        // The registration may outlast a quota, and our watch may be behind a new one.
        if self.shared.quota(self.quota).is_none() && !self.is_covered().await? {
            return Ok(Finding::Unconcerned);
        }
        let mut finding = Finding::Unconcerned;
        for desk in self.desks() {
            booked.push(desk.clone());
            match self.book(&desk).await? {
                Verdict::Refuse(refusal) => {
                    booked.pop();
                    return Ok(Finding::Refused { by: desk.quota.clone(), refusal });
                }
                _ if desk.quota != self.quota => {}
                Verdict::Warn(refusal) => finding = Finding::Warned(refusal),
                Verdict::Admit => finding = Finding::Within,
                Verdict::Free | Verdict::Wait(_) => {}
            }
        }
        Ok(finding)
    }

    /// Ours, and those of the other quotas that could refuse. One that looks full comes first, so
    /// that a refusal seldom has anything to take back.
    fn desks(&self) -> Vec<Arc<LedgerHandle>> {
        let own = self.shared.desk(self.quota);
        let mut desks = self.shared.desks();
        desks.retain(|desk| {
            let ledger = &desk.latest(self.shared).ledger;
            let denies = ledger.terms().is_some_and(|it| it.enforcement == Enforcement::Deny);
            desk.quota != self.quota
                && denies
                && ledger.concerns(&self.request)
                && self.shared.quota(&desk.quota).is_some()
        });
        desks.push(own);
        desks.sort_by_cached_key(|desk| {
            let verdict = desk.latest(self.shared).ledger.preview(&self.request);
            (!matches!(verdict, Verdict::Refuse(_)), desk.quota.clone())
        });
        desks
    }

    /// Asks one desk, and again for as long as the answer is to wait.
    async fn book(&self, desk: &LedgerHandle) -> Result<Verdict, Unavailable> {
        let mut moved = desk.moved.subscribe();
        loop {
            let delay = match desk.admit(&self.request).await? {
                Verdict::Wait(delay) => delay,
                verdict => return Ok(verdict),
            };
            // Another quota's own call knows better whether it selects the namespace.
            if delay == Delay::NotCounted
                && (desk.quota != self.quota || !self.is_covered().await?)
            {
                return Ok(Verdict::Free);
            }
            if self
                .shared
                .quota(&desk.quota)
                .is_some_and(|it| it.enforcement() == Enforcement::Warn)
            {
                return Ok(Verdict::Free);
            }
            let still_waits = || {
                matches!(desk.latest(self.shared).ledger.preview(&self.request), Verdict::Wait(_))
            };
            loop {
                if timeout_at(self.began + PATIENCE, moved.changed()).await.is_err() {
                    return Ok(Verdict::Refuse(Refusal::Delayed(delay)));
                }
                if !still_waits() {
                    break;
                }
            }
        }
    }

    /// Whether our quota selects the namespace now, by fresh reads. The registration may be older
    /// than the quota's selector, and the API server's cache older than the labels.
    async fn is_covered(&self) -> Result<bool, Unavailable> {
        let client = self.shared.state.client();
        let quota = match resources::quotas(client).get(self.quota).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(false),
            quota => ClusterQuota::of(quota?),
        };
        let Some(selector) = quota.selector(&self.shared.exempt) else { return Ok(false) };
        let Tolerant(namespace) =
            Api::<Tolerant<Namespace>>::all(client.clone()).get(self.request.namespace()).await?;
        Ok(selector.matches(&namespace.metadata.labels.unwrap_or_default()))
    }
}
