//! Writes a Signer's status.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Resource;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use purser_certs_core::{Problem, SignerConfig, Signing};
use purser_controller::{EventKind, Events, ObjectKey, call};
use serde_json::json;

use super::crd::{RotationStatus, Signer, SignerStatus};
use super::entry::SignerEntry;
use super::informers::CustomSigners;
use super::registry::ServedSigner;

const READY: &str = "Ready";
const TRUST_PUBLISHED: &str = "TrustPublished";
const POD_CERTIFICATES: &str = "PodCertificates";

/// What a Signer's status should say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WantedStatus {
    ready: WantedCondition,
    others: Vec<WantedCondition>,
    ca_not_after: Option<Time>,
    rotation: Option<RotationStatus>,
    uid: String,
    generation: Option<i64>,
    /// What it says now, so that a status which someone overwrote is a change too.
    current: SignerStatus,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct WantedCondition {
    kind: &'static str,
    is_true: bool,
    reason: &'static str,
    message: String,
}

impl WantedCondition {
    fn met(kind: &'static str, reason: &'static str, message: &str) -> Self {
        Self { kind, is_true: true, reason, message: message.into() }
    }

    fn unmet(kind: &'static str, problem: &Problem) -> Self {
        let message = format!("{}. To fix: {}.", problem.message, problem.remedy);
        Self { kind, is_true: false, reason: problem.reason, message }
    }

    fn unless(self, outcome: &Result<(), Problem>) -> Self {
        outcome.as_ref().err().map(|problem| Self::unmet(self.kind, problem)).unwrap_or(self)
    }
}

impl WantedStatus {
    pub(super) fn unready(problem: &Problem) -> Self {
        Self { ready: WantedCondition::unmet(READY, problem), ..Self::default() }
    }

    /// `None` while it is too early to tell.
    pub(super) fn of(config: &SignerConfig, served: &ServedSigner) -> Option<Self> {
        let met = WantedCondition::met;
        let ready = match (&config.signing, &config.warning) {
            (Signing::Off | Signing::Starting, _) => return None,
            (Signing::Stalled(problem), _) => WantedCondition::unmet(READY, problem),
            (Signing::Ready { .. }, None) => met(READY, "Signing", "Approved requests are signed."),
            (Signing::Ready { .. }, Some(warning)) => met(READY, "UsingLastGoodCA", warning),
        };
        let published = met(TRUST_PUBLISHED, "Published", "Every trust bundle is up to date.");
        let watching = met(POD_CERTIFICATES, "Watching", "PodCertificateRequests are watched.");
        let mut others = vec![published.unless(&served.published)];
        others.extend(served.pods.as_ref().map(|(_, outcome)| watching.unless(outcome)));
        let rotation = served.stored.as_ref().map(|it| RotationStatus {
            phase: format!("{:?}", it.phase()),
            next_step_time: it.next_step(&served.goal).and_then(whole_seconds),
            signing_ca: it.signing.as_ref().map(|ca| ca.id.clone()),
            next_ca: it.next.as_ref().map(|next| next.ca.id.clone()),
            retired_cas: it.retired.iter().map(|old| old.id.clone()).collect(),
        });
        let ca_not_after = config.ca_not_after.and_then(whole_seconds);
        Some(Self { ready, others, ca_not_after, rotation, ..Self::default() })
    }

    pub(super) fn about(self, entry: &SignerEntry) -> Self {
        Self {
            uid: entry.uid.clone(),
            generation: entry.generation,
            current: entry.status.clone(),
            ..self
        }
    }

    fn status(&self, now: Timestamp) -> SignerStatus {
        let current = &self.current.conditions;
        let ours = [&self.ready].into_iter().chain(&self.others).map(|wanted| {
            let status = if wanted.is_true { "True" } else { "False" };
            let unchanged =
                current.iter().find(|it| it.type_ == wanted.kind && it.status == status);
            Condition {
                type_: wanted.kind.into(),
                status: status.into(),
                reason: wanted.reason.into(),
                message: wanted.message.clone(),
                observed_generation: self.generation,
                last_transition_time: unchanged
                    .map_or(Time(now), |it| it.last_transition_time.clone()),
            }
        });
        let is_foreign =
            |it: &&Condition| ![READY, TRUST_PUBLISHED, POD_CERTIFICATES].contains(&&*it.type_);
        SignerStatus {
            conditions: ours.chain(current.iter().filter(is_foreign).cloned()).collect(),
            ca_not_after: self.ca_not_after.clone(),
            rotation: self.rotation.clone(),
        }
    }
}

/// Or what is read back would never equal what was written.
fn whole_seconds(time: Timestamp) -> Option<Time> {
    Timestamp::from_second(time.as_second()).ok().map(Time)
}

impl CustomSigners {
    pub(crate) async fn write_status(
        &self,
        name: &str,
        wanted: &WantedStatus,
        events: &Events,
    ) -> kube::Result<()> {
        let status = wanted.status(Timestamp::now());
        let current = self.signers.get(&ObjectKey::new("", name));
        if current.is_none_or(|current| current.uid != wanted.uid || current.status == status) {
            return Ok(());
        }
        let was_ready_changed = wanted.current.conditions.first() != status.conditions.first();
        let patch = Patch::Merge(json!({"metadata": {"uid": wanted.uid}, "status": status}));
        let signers = Request::new(Signer::url_path(&(), None));
        let request = signers.patch_subresource("status", name, &PatchParams::default(), &patch);
        call(&self.cluster.client, request.map_err(kube::Error::BuildRequest)?).await?;
        if !wanted.ready.is_true && was_ready_changed {
            let signer = ObjectReference {
                api_version: Some(Signer::api_version(&()).into()),
                kind: Some(Signer::kind(&()).into()),
                name: Some(name.into()),
                uid: Some(wanted.uid.clone()),
                ..ObjectReference::default()
            };
            events.publish(signer, EventKind::Warning, wanted.ready.reason, &wanted.ready.message);
        }
        Ok(())
    }
}
