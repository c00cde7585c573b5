//! The replica's own Lease. Nobody else writes it, so it cannot collide with an election.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::replica::Replica;

/// The label of every health Lease. Its value is the service's name.
pub const LEASE_LABEL: &str = "purser.dev/health";
/// The annotation that holds the time of the last heartbeat.
pub const LEASE_ANNOTATION: &str = "purser.dev/last-request-time";
/// The annotation that holds the failing readiness checks, as JSON: each name with its reason.
pub const FAILING_ANNOTATION: &str = "purser.dev/failing-checks";
const MAX_NAME_BYTES: usize = 253;

pub(super) type Failing = BTreeMap<&'static str, String>;

pub(super) struct OwnLease<'a> {
    replica: &'a Replica,
    api: Api<Lease>,
    service: &'static str,
    pub(super) name: String,
    deadline: Duration,
    owner: Option<OwnerReference>,
    /// Written as `acquireTime`. The first release leaves that out, which tells its replicas apart.
    started: Timestamp,
}

impl<'a> OwnLease<'a> {
    pub(super) fn new(replica: &'a Replica, service: &'static str, deadline: Duration) -> Self {
        let api = Api::namespaced(replica.client.clone(), &replica.namespace);
        let (name, started) = (name(service, &replica.name), Timestamp::now());
        Self { replica, api, service, name, deadline, owner: None, started }
    }

    /// Writes `time`, and says whether it is there when the Lease is read again.
    pub(super) async fn stamp(
        &mut self,
        time: SystemTime,
        failing: &Failing,
    ) -> kube::Result<bool> {
        let time = Timestamp::try_from(time).unwrap_or_default();
        let stamp = format!("{time:.3}");
        self.find_owner().await;
        let existing = self.api.get_opt(&self.name).await?;
        let exists = existing.is_some();
        let mut lease = self.stamped(existing.unwrap_or_default(), time, &stamp);
        lease.annotations_mut().insert(FAILING_ANNOTATION.into(), json!(failing).to_string());
        if exists {
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        } else {
            self.api.create(&PostParams::default(), &lease).await?;
        }
        Ok(self.api.get(&self.name).await?.annotations().get(LEASE_ANNOTATION) == Some(&stamp))
    }

    pub(super) async fn delete(&self) -> kube::Result<()> {
        match self.api.delete(&self.name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// A pod that cannot be read does not stop the stamp; the Deployment's lookup reports it.
    async fn find_owner(&mut self) {
        if self.replica.in_pod && self.owner.is_none() {
            let uid = self.replica.pod().await.ok().and_then(|pod| pod.uid);
            self.owner = uid.map(|uid| OwnerReference {
                api_version: "v1".into(),
                kind: "Pod".into(),
                name: self.replica.name.clone(),
                uid,
                ..OwnerReference::default()
            });
        }
    }

    fn stamped(&self, mut lease: Lease, time: Timestamp, stamp: &str) -> Lease {
        lease.metadata.name = Some(self.name.clone());
        if let Some(owner) = &self.owner {
            lease.metadata.owner_references = Some(vec![owner.clone()]);
        }
        lease.labels_mut().insert(LEASE_LABEL.into(), self.service.into());
        lease.annotations_mut().insert(LEASE_ANNOTATION.into(), stamp.into());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.replica.name.clone()),
            lease_duration_seconds: Some(self.deadline.as_secs_f64().ceil() as i32),
            acquire_time: Some(MicroTime(self.started)),
            renew_time: Some(MicroTime(time)),
            ..LeaseSpec::default()
        });
        lease
    }
}

/// A host's name may hold anything. Of a long name the end is kept, where pods differ.
fn name(service: &str, replica: &str) -> String {
    let prefix = format!("purser-health-{service}-");
    let plain = replica.to_ascii_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let surplus = (prefix.len() + plain.len()).saturating_sub(MAX_NAME_BYTES);
    prefix + &plain[surplus..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_makes_a_valid_name() {
        assert_eq!(name("s", "Zoë's_Mac.local-7070"), "purser-health-s-zo--s-mac-local-7070");
        let long = name("s", &format!("{}z", "a".repeat(252)));
        assert!(long.len() == MAX_NAME_BYTES && long.ends_with('z'));
    }
}
