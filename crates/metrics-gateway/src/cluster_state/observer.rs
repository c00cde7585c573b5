//! The API server's version, and its history. Kubernetes keeps none, so it goes in a ConfigMap.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use kube::api::PostParams;
use purser_health_core::{History, Release, UnixSeconds};
use purser_service::{Cluster, error_chain};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{Poll, now};

const CONFIG_MAP: &str = "purser-version-history";
const KEY: &str = "history.json";
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("{KEY} in the ConfigMap {CONFIG_MAP} is not a JSON list; repair it or delete it")]
    Damaged(#[from] serde_json::Error),
}

#[derive(Clone)]
pub(super) struct Observed {
    pub(super) running: Release,
    pub(super) created: Option<UnixSeconds>,
    pub(super) history: Option<History>,
    at: Instant,
}

/// An unbroken run of one answer.
struct VersionRun {
    version: String,
    since: Instant,
    /// Whether the version had settled when last recorded. Each stage is recorded once, so that two
    /// gateways on API servers of different versions do not overwrite each other for ever.
    recorded: Option<bool>,
}

pub(super) struct Observer {
    interval: Duration,
    settle_time: Duration,
    grace: Duration,
    pub(super) latest: watch::Sender<Option<Observed>>,
    pub(super) version_poll: Poll,
    pub(super) history_poll: Poll,
}

impl Observer {
    pub(super) fn new(interval: Duration, settle_time: Duration, grace: Duration) -> Self {
        Self {
            interval,
            settle_time,
            grace,
            latest: watch::Sender::new(None),
            version_poll: Poll::new("api-version"),
            history_poll: Poll::new("version-history"),
        }
    }

    pub(super) fn current(&self) -> Option<Observed> {
        self.latest.borrow().clone().filter(|it| it.at.elapsed() < self.interval + self.grace)
    }

    /// The history is kept only while `is_plain`.
    pub(super) async fn run(&self, cluster: &Cluster, is_plain: impl Fn() -> bool) -> Infallible {
        let (mut run, mut created) = (None::<VersionRun>, None);
        loop {
            let Some(running) = self.version_poll.note(within(version(cluster)).await) else {
                sleep(self.interval.min(RETRY_PAUSE)).await;
                continue;
            };
            run.take_if(|run| run.version != running.version);
            let run = run.get_or_insert_with(|| VersionRun {
                version: running.version.clone(),
                since: Instant::now(),
                recorded: None,
            });
            let mut history = None;
            if is_plain() {
                history = self.history_poll.note(within(self.record(cluster, run)).await);
                if created.is_none() {
                    created = within(cluster_creation(cluster)).await.ok().flatten();
                }
            }
            let at = Instant::now();
            self.latest.send_replace(Some(Observed { running, created, history, at }));
            sleep(self.interval).await;
        }
    }

    async fn record(&self, cluster: &Cluster, run: &mut VersionRun) -> Result<History, Error> {
        let api = Api::<ConfigMap>::namespaced(cluster.client.clone(), &cluster.namespace);
        let settled = run.since.elapsed() >= self.settle_time;
        loop {
            let config_map = api.get_opt(CONFIG_MAP).await?;
            let stored = stored_history(config_map.as_ref())?;
            let mut history = stored.clone();
            if history.is_empty() || run.recorded != Some(settled) {
                history.observe(&run.version, settled, now());
            }
            if history != stored {
                match store(&api, config_map, &history).await {
                    // Another gateway was first, most likely with the same news.
                    Err(kube::Error::Api(status)) if status.code == 409 => continue,
                    outcome => outcome?,
                };
            }
            run.recorded = Some(settled);
            return Ok(history);
        }
    }
}

fn stored_history(config_map: Option<&ConfigMap>) -> Result<History, Error> {
    let Some(text) = config_map.and_then(|it| it.data.as_ref()?.get(KEY)) else {
        return Ok(History::default());
    };
    Ok(History::read(&serde_json::Value::Array(serde_json::from_str(text)?)))
}

async fn store(
    api: &Api<ConfigMap>,
    existing: Option<ConfigMap>,
    history: &History,
) -> kube::Result<ConfigMap> {
    let exists = existing.is_some();
    let mut config_map = existing.unwrap_or_default();
    config_map.metadata.name = Some(CONFIG_MAP.into());
    config_map.data.get_or_insert_default().insert(KEY.into(), format!("{:#}", history.to_json()));
    if exists {
        api.replace(CONFIG_MAP, &PostParams::default(), &config_map).await
    } else {
        api.create(&PostParams::default(), &config_map).await
    }
}

async fn version(cluster: &Cluster) -> Result<Release, Error> {
    let request = http::Request::get("/version").body(Vec::new());
    let info = cluster.client.request(request.map_err(kube::Error::HttpError)?).await?;
    Ok(Release::of_api_server(&info))
}

async fn cluster_creation(cluster: &Cluster) -> Result<Option<UnixSeconds>, Error> {
    let system = Api::<Namespace>::all(cluster.client.clone()).get_metadata("kube-system").await?;
    Ok(system.metadata.creation_timestamp.map(|time| time.0.as_second()))
}

async fn within<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
    let answer = timeout(TIMEOUT, call).await;
    answer.map_err(|_| "the API server did not answer in time")?.map_err(|it| error_chain(&it))
}
