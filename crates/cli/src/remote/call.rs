//! Calls a service, and says what to do if it does not answer.

use std::time::Duration;

use anyhow::anyhow;
use purser_api_helpers::{ListRequest, Pages};
use purser_service::{Channel, error_chain};
use tonic::{Code, Response, Status};

const TIMEOUT: Duration = Duration::from_secs(35);

pub struct Remote {
    pub(super) service: &'static str,
    pub(super) place: String,
    pub(super) remedy: String,
    pub(super) channel: Channel,
}

impl Remote {
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> anyhow::Result<T> {
        let answer = tokio::time::timeout(TIMEOUT, call).await;
        let answer = answer.unwrap_or_else(|_| {
            Err(Status::deadline_exceeded(format!("no answer within {TIMEOUT:?}")))
        });
        answer.map(Response::into_inner).map_err(|status| self.explain(&status))
    }

    /// The next page of a list, within the same time limit as any call.
    pub async fn next_page<R: ListRequest>(
        &self,
        pages: &mut Pages<R>,
    ) -> anyhow::Result<Option<R::Page>> {
        self.call(async { pages.next().await.map(Response::new) }).await
    }

    /// Only a failure of the transport has a source; an answer from the service has none.
    pub fn is_unreachable(status: &Status) -> bool {
        std::error::Error::source(status).is_some() || status.code() == Code::Unimplemented
    }

    pub fn explain(&self, status: &Status) -> anyhow::Error {
        let (Self { service, place, remedy, .. }, cause) = (self, error_chain(status));
        if Self::is_unreachable(status) {
            anyhow!("cannot reach {service} at {place}: {cause}\n{remedy}")
        } else {
            anyhow!("{service}: {cause}")
        }
    }
}
