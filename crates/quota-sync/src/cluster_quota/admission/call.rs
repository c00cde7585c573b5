//! Carries out the I/O of one [`Call`].

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use purser_controller::list;
use purser_quota_core::cluster_quota::{
    Action, Call, CallStep, Decision, Labels, Outcome, Replica, Request, ResourceQuotaStatus,
};
use purser_quota_core::{Kind, Object};
use purser_service::error_chain;
use tokio::time::{Instant, timeout_at};

use super::shared_reads::SharedReads;
use crate::cluster_quota::state::ClusterQuotas;
use crate::protobuf;

/// Within the time that the webhook configuration gives a call.
const DEADLINE: Duration = Duration::from_secs(13);
/// A step after the deadline, which cancels reservations, still gets this long.
const LAST_STEP_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct CallRunner {
    quotas: Arc<ClusterQuotas>,
    namespaces: SharedReads<String, Result<Labels, String>>,
    resource_quotas: SharedReads<String, Result<Vec<ResourceQuotaStatus>, String>>,
    objects: SharedReads<(Kind, String, String), Result<Option<Object>, String>>,
}

impl CallRunner {
    pub(super) fn new(quotas: Arc<ClusterQuotas>) -> Self {
        let (namespaces, resource_quotas, objects) = Default::default();
        Self { quotas, namespaces, resource_quotas, objects }
    }

    pub(super) async fn run(&self, request: &Arc<Request>, began: Instant) -> Decision {
        let new = |replica: &Replica| Call::new(request.clone(), replica.view(), began.into_std());
        let (mut call, mut outcomes) = (self.quotas.replica.read(new), Vec::new());
        loop {
            let step = self.quotas.replica.read(|replica| {
                let ledger_of = |quota: &str| self.quotas.ledger_of(quota);
                call.advance(outcomes, replica.view(), &ledger_of, Instant::now().into_std())
            });
            let actions = match step {
                CallStep::Do(actions) => actions,
                CallStep::Done(decision) => return decision,
            };
            let deadline = (began + DEADLINE).max(Instant::now() + LAST_STEP_TIMEOUT);
            outcomes =
                join_all(actions.into_iter().map(|it| self.perform(it, request, deadline))).await;
        }
    }

    /// The reads are boxed, since most actions are jobs and need none of their space.
    async fn perform(&self, action: Action, request: &Request, deadline: Instant) -> Outcome {
        let (client, namespace) = (self.quotas.client(), request.namespace());
        match action {
            Action::ReadNamespace => {
                let read = Box::pin(described(
                    "the namespace",
                    protobuf::namespace_labels(client, namespace),
                ));
                Outcome::Namespace(
                    before(deadline, self.namespaces.read(namespace.into(), read)).await,
                )
            }
            Action::ReadResourceQuotas => {
                let read =
                    Box::pin(described("its ResourceQuotas", self.list_resource_quotas(namespace)));
                Outcome::ResourceQuotas(
                    before(deadline, self.resource_quotas.read(namespace.into(), read)).await,
                )
            }
            Action::ReadObject(name) => {
                let key = (request.kind().clone(), namespace.into(), name.clone());
                let find = self.quotas.context.find(request.kind(), namespace, &name);
                let read = Box::pin(described("the object", find));
                Outcome::Object(before(deadline, self.objects.read(key, read)).await)
            }
            Action::Submit(quota, job) => {
                let verdict = before(deadline, self.quotas.ledgers.submit(&quota, job)).await;
                Outcome::Submitted(quota, verdict)
            }
            Action::Wait(quota, at_most) => {
                self.quotas.ledgers.changed(&quota, at_most).await;
                Outcome::Waited
            }
        }
    }

    async fn list_resource_quotas(
        &self,
        namespace: &str,
    ) -> kube::Result<Vec<ResourceQuotaStatus>> {
        let listed = list(self.quotas.context.resource_quotas(Some(namespace), None)).await?;
        Ok(listed.iter().map(ResourceQuotaStatus::of).collect())
    }
}

async fn described<T>(
    what: &str,
    read: impl Future<Output = kube::Result<T>>,
) -> Result<T, String> {
    read.await.map_err(|error| format!("cannot read {what}: {}", error_chain(&error)))
}

async fn before<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    timeout_at(deadline, work).await.unwrap_or_else(|_| Err("no answer in time".into()))
}
