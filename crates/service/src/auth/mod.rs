//! Who a caller is, and whether it has the right that a call needs.

mod denied;
mod identity;
mod kubernetes;
pub(crate) mod layers;
mod token_file;
pub(crate) mod viewer;

use std::sync::Arc;

use prometheus::IntCounterVec;
use purser_transport::files::Reloading;

use self::denied::Denied;
pub use self::identity::Caller;
pub(crate) use self::identity::Identity;
use self::kubernetes::Reviewer;
use self::token_file::Tokens;
use crate::Right;
use crate::metrics::Metrics;
use crate::security::SecurityFlags;
use crate::tls::Transport;
use crate::{Cluster, Error};

pub(crate) struct Guard {
    service: &'static str,
    tokens: Option<Reloading<Arc<Tokens>>>,
    reviewer: Option<Reviewer>,
    refusals: IntCounterVec,
}

impl Guard {
    /// `None` if the flags ask for no authentication.
    pub(crate) fn new(
        service: &'static str,
        flags: &SecurityFlags,
        cluster: Option<&Cluster>,
        metrics: &Metrics,
    ) -> Result<Option<Arc<Self>>, Error> {
        if !flags.authenticates() {
            return Ok(None);
        }
        let open = |path| {
            Reloading::open(vec![path], |files| {
                Tokens::parse(&files[0].text)
                    .map(Arc::new)
                    .map_err(|problem| files[0].error(problem))
            })
        };
        let cluster = flags
            .auth_kubernetes
            .then(|| cluster.ok_or(Error::NoCluster("--auth-kubernetes")))
            .transpose()?;
        Ok(Some(Arc::new(Self {
            service,
            tokens: flags.token_auth_file.clone().map(open).transpose()?,
            reviewer: cluster.map(|cluster| Reviewer::new(cluster.clone(), service)),
            refusals: metrics.counters(
                "purser_auth_refusals_total",
                "Calls that were not let in.",
                &["reason"],
            )?,
        })))
    }

    /// Authenticates a caller and checks a right. With no `right`, any known caller will do.
    async fn admit(
        &self,
        token: Option<&str>,
        transport: &Transport,
        right: Option<Right>,
    ) -> Result<Caller, Denied> {
        let admitted = async {
            let identity = self.authenticate(token, transport).await?;
            if let Some(right) = right {
                self.authorize(&identity, right).await?;
            }
            Ok(identity.caller())
        };
        admitted.await.inspect_err(|denied| {
            let reason = match denied {
                Denied::NoCredentials | Denied::InvalidToken => "unauthenticated",
                Denied::Forbidden { .. } => "forbidden",
                Denied::Unavailable => "unavailable",
            };
            self.refusals.with_label_values(&[reason]).inc();
            tracing::debug!(%denied, "refused a caller");
        })
    }

    /// A token that is shown must be good, whatever certificate comes with it.
    async fn authenticate(
        &self,
        token: Option<&str>,
        transport: &Transport,
    ) -> Result<Arc<Identity>, Denied> {
        let Some(token) = token else {
            return transport
                .client
                .clone()
                .filter(|client| client.is_current())
                .ok_or(Denied::NoCredentials);
        };
        match (self.tokens.as_ref().and_then(|tokens| tokens.get().find(token)), &self.reviewer) {
            (Some(identity), _) => Ok(identity),
            (None, Some(reviewer)) => reviewer.identify(token).await?.ok_or(Denied::InvalidToken),
            (None, None) => Err(Denied::InvalidToken),
        }
    }

    async fn authorize(&self, identity: &Arc<Identity>, right: Right) -> Result<(), Denied> {
        let allowed = match &self.reviewer {
            _ if identity.grants(right) => true,
            Some(reviewer) => reviewer.allows(identity, right).await?,
            None => false,
        };
        allowed.then_some(()).ok_or_else(|| Denied::Forbidden {
            user: identity.name.clone(),
            right: right.verb(),
            service: self.service,
        })
    }
}
