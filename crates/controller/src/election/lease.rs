//! Reads and writes the Lease. Every write carries the version that was read.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use tokio::time::Instant;

use super::claim::{Observation, claimed, is_held_by};

pub(super) struct Candidate {
    api: Api<Lease>,
    pub(super) name: String,
    identity: String,
    duration: Duration,
    observation: Observation,
    /// What we last wrote, which saves a read before each renewal.
    written: Option<Lease>,
}

impl Candidate {
    pub(super) fn new(api: Api<Lease>, name: String, identity: String, duration: Duration) -> Self {
        Self { api, name, identity, duration, observation: Observation::default(), written: None }
    }

    /// Takes or renews the Lease. False if another holds it.
    pub(super) async fn claim(&mut self) -> kube::Result<bool> {
        let current = match self.written.take() {
            Some(written) => Some(written),
            None => self.api.get_opt(&self.name).await?,
        };
        let exists = current.is_some();
        let mut lease = current.unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            spec: None,
        });
        let spec = lease.spec.take().unwrap_or_default();
        let free = if exists {
            self.observation.may_take(&spec, &self.identity, Instant::now())
        } else {
            self.observation.may_create(&self.identity, Instant::now())
        };
        if !free {
            return Ok(false);
        }
        let is_renewal = is_held_by(&spec, &self.identity);
        lease.spec = Some(claimed(spec, &self.identity, self.duration, Timestamp::now()));
        let params = PostParams::default();
        let written = if exists {
            self.api.replace(&self.name, &params, &lease).await
        } else {
            self.api.create(&params, &lease).await
        };
        if !is_renewal && matches!(&written, Err(kube::Error::Api(status)) if status.code == 409) {
            self.observation.lose_race(self.duration, Instant::now());
        }
        self.written = Some(written?);
        Ok(true)
    }

    /// Lets the next leader start without waiting out the duration.
    pub(super) async fn release(&mut self) -> kube::Result<()> {
        self.written = None;
        loop {
            let mut lease = self.api.get(&self.name).await?;
            let Some(spec) = lease.spec.as_mut().filter(|spec| is_held_by(spec, &self.identity))
            else {
                return Ok(());
            };
            spec.holder_identity = None;
            match self.api.replace(&self.name, &PostParams::default(), &lease).await {
                // A renewal that was in flight landed first.
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                outcome => return outcome.map(drop),
            }
        }
    }
}
