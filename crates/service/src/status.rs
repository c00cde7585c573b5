//! `purser.status.v1.StatusService`.

use std::sync::Arc;
use std::time::SystemTime;

use purser_proto::status::v1::status_service_server::StatusService;
use purser_proto::status::v1::{Check, GetStatusRequest, GetStatusResponse};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use crate::ServerVersion;
use crate::health::Health;
use crate::readiness::{Readiness, all_pass};
use crate::tls::Acceptor;

/// What a service says about itself.
#[derive(Clone)]
pub struct StatusHandle {
    name: &'static str,
    started: SystemTime,
    readiness: Readiness,
    health: Health,
    acceptor: Acceptor,
    server_version: ServerVersion,
    leader: Arc<watch::Sender<Option<bool>>>,
}

impl StatusHandle {
    pub(crate) fn new(
        name: &'static str,
        readiness: Readiness,
        health: Health,
        acceptor: Acceptor,
        server_version: ServerVersion,
    ) -> Self {
        Self {
            name,
            started: SystemTime::now(),
            readiness,
            health,
            acceptor,
            server_version,
            leader: Arc::default(),
        }
    }

    pub fn set_leader(&self, leader: bool) {
        self.leader.send_replace(Some(leader));
    }

    pub fn get(&self) -> GetStatusResponse {
        let checks = self.readiness.checks();
        let lifecycle = self.health.lifecycle().borrow().clone();
        let life = self.acceptor.certificate_life();
        GetStatusResponse {
            service: self.name.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            start_time: Some(self.started.into()),
            ready: all_pass(&checks),
            checks: checks
                .into_iter()
                .map(|(name, failure)| Check {
                    name: name.into(),
                    passing: failure.is_none(),
                    reason: failure.unwrap_or_default(),
                })
                .collect(),
            leader: *self.leader.borrow(),
            live: self.health.failure().is_none(),
            heartbeat_time: self.health.last_heartbeat().map(Into::into),
            replica: self.health.replica_name().unwrap_or_default().into(),
            debug_mode: lifecycle.debug_mode,
            deployment: lifecycle.deployment.unwrap_or_default(),
            rolling_update: lifecycle.rolling_update,
            going_down: lifecycle.going_down,
            deployment_error: lifecycle.error.unwrap_or_default(),
            certificate_start_time: life.as_ref().map(|life| life.start.into()),
            certificate_expire_time: life.map(|life| life.end.into()),
            warnings: Vec::from_iter(self.server_version.warning()),
        }
    }
}

#[tonic::async_trait]
impl StatusService for StatusHandle {
    async fn get_status(
        &self,
        _: Request<GetStatusRequest>,
    ) -> Result<Response<GetStatusResponse>, Status> {
        Ok(Response::new(self.get()))
    }
}
