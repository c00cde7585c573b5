//! `purser.status.v1.StatusService`.

use std::sync::Arc;
use std::time::SystemTime;

use purser_proto::status::v1::status_service_server::StatusService;
use purser_proto::status::v1::{Check, GetStatusRequest, GetStatusResponse};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use crate::readiness::{Readiness, all_pass};

/// What a service says about itself.
#[derive(Clone, Debug)]
pub struct StatusHandle {
    name: &'static str,
    started: SystemTime,
    readiness: Readiness,
    leader: Arc<watch::Sender<Option<bool>>>,
}

impl StatusHandle {
    pub(crate) fn new(name: &'static str, readiness: Readiness) -> Self {
        Self { name, started: SystemTime::now(), readiness, leader: Arc::default() }
    }

    pub fn set_leader(&self, leader: bool) {
        self.leader.send_replace(Some(leader));
    }

    pub fn get(&self) -> GetStatusResponse {
        let checks = self.readiness.checks();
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
