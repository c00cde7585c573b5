//! Follows the API server's version, which changes in an upgrade and cannot be watched.

use std::convert::Infallible;
use std::time::Duration;

use kube::Client;
use purser_kubernetes_core::KubernetesVersion;
use purser_transport::Backoff;
use tokio::sync::watch;

use crate::error_chain;

const POLL_INTERVAL: Duration = Duration::from_secs(15);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
/// During an upgrade, API servers of two versions answer in turn, and each change of version costs
/// quota-sync a list of all pods.
const ANSWERS_TO_CHANGE: usize = 5;
const CONFIRM_INTERVAL: Duration = Duration::from_secs(1);

/// The version, or why it has not been read yet. Once known, it stays known.
#[derive(Clone)]
pub struct ServerVersion(watch::Sender<Option<Result<KubernetesVersion, String>>>);

impl ServerVersion {
    pub(crate) fn unknown() -> Self {
        Self(watch::Sender::default())
    }

    fn get(&self) -> Option<KubernetesVersion> {
        self.0.borrow().as_ref()?.as_ref().ok().copied()
    }

    /// Waits for a version that is not `last`.
    pub async fn other_than(&self, last: Option<KubernetesVersion>) -> KubernetesVersion {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(version) = self.get().filter(|it| Some(*it) != last) {
                return version;
            }
            let _ = changes.changed().await;
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        match self.0.borrow().as_ref()? {
            Ok(version) => version.warning(),
            Err(error) => Some(format!("the version of Kubernetes is not known: {error}")),
        }
    }

    pub(crate) async fn follow(&self, client: Option<Client>) -> Infallible {
        let Some(client) = client else { return std::future::pending().await };
        let (mut backoff, mut differing) = (BACKOFF, 0);
        loop {
            let (answer, known) = (read(&client).await, self.get());
            let differs = answer.as_ref().is_ok_and(|it| Some(*it) != known);
            differing = if differs { differing + 1 } else { 0 };
            if known.is_none() || differing >= ANSWERS_TO_CHANGE {
                self.set(answer);
                differing = 0;
            }
            let pause = match (self.get(), differing) {
                (None, _) => backoff.fail(),
                (_, 0) => POLL_INTERVAL,
                _ => CONFIRM_INTERVAL,
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn set(&self, answer: Result<KubernetesVersion, String>) {
        if self.0.send_replace(Some(answer.clone())).as_ref() == Some(&answer) {
            return;
        }
        if let Some(warning) = self.warning() {
            tracing::warn!("{warning}");
        } else if let Ok(version) = answer {
            tracing::info!(%version, "found the version of Kubernetes");
        }
    }
}

async fn read(client: &Client) -> Result<KubernetesVersion, String> {
    let text = client.apiserver_version().await.map_err(|error| error_chain(&error))?.git_version;
    KubernetesVersion::parse(&text).ok_or_else(|| format!("the API server calls itself {text:?}"))
}
