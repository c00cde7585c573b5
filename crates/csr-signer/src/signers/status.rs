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

use super::crd::{Signer, SignerStatus};
use super::informers::{CustomSigners, SignerEntry};

/// What a Signer's status should say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WantedStatus {
    ready: bool,
    reason: &'static str,
    message: String,
    ca_not_after: Option<Timestamp>,
    uid: String,
    generation: Option<i64>,
    /// What it says now, so that a status which someone overwrote is a change too.
    current: SignerStatus,
}

impl WantedStatus {
    pub(super) fn unready(problem: &Problem) -> Self {
        let message = format!("{}. To fix: {}.", problem.message, problem.remedy);
        Self { reason: problem.reason, message, ..Self::default() }
    }

    /// `None` while it is too early to tell.
    pub(super) fn of(config: &SignerConfig) -> Option<Self> {
        let ready = |reason, message| Self { ready: true, reason, message, ..Self::default() };
        let wanted = match (&config.signing, &config.warning) {
            (Signing::Off | Signing::Starting, _) => return None,
            (Signing::Stalled(problem), _) => Self::unready(problem),
            (Signing::Ready { .. }, None) => {
                ready("Signing", "Approved requests are signed.".into())
            }
            (Signing::Ready { .. }, Some(warning)) => ready("UsingLastGoodCA", warning.clone()),
        };
        Some(Self { ca_not_after: config.ca_not_after, ..wanted })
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
        let status = if self.ready { "True" } else { "False" };
        let unchanged = self.current.ready().filter(|ready| ready.status == status);
        let ready = Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message.clone(),
            observed_generation: self.generation,
            last_transition_time: unchanged
                .map_or(Time(now), |ready| ready.last_transition_time.clone()),
        };
        let others =
            self.current.conditions.iter().filter(|other| other.type_ != ready.type_).cloned();
        // Whole seconds, or what is read back would never equal what was written.
        let ca_not_after =
            self.ca_not_after.and_then(|time| Timestamp::from_second(time.as_second()).ok());
        SignerStatus {
            conditions: others.chain([ready.clone()]).collect(),
            ca_not_after: ca_not_after.map(Time),
        }
    }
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
        let patch = Patch::Merge(json!({"metadata": {"uid": wanted.uid}, "status": status}));
        let signers = Request::new(Signer::url_path(&(), None));
        let request = signers.patch_subresource("status", name, &PatchParams::default(), &patch);
        call(&self.cluster.client, request.map_err(kube::Error::BuildRequest)?).await?;
        if !wanted.ready {
            let signer = ObjectReference {
                api_version: Some(Signer::api_version(&()).into()),
                kind: Some(Signer::kind(&()).into()),
                name: Some(name.into()),
                uid: Some(wanted.uid.clone()),
                ..ObjectReference::default()
            };
            events.publish(signer, EventKind::Warning, wanted.reason, &wanted.message);
        }
        Ok(())
    }
}
