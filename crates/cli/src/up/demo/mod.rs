//! `--demo`: made-up activity, sent through the real APIs and named so that nobody mistakes it.

mod health;
mod objects;
mod traffic;

use std::convert::Infallible;
use std::time::Duration;

use purser_service::process::note;
use purser_stats_client::StatsClient;

use self::objects::Objects;
use super::control_plane::Cluster;
use super::services::Addresses;

const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_POD_CHANGE: u32 = 15;
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Demo {
    stats: StatsClient,
    objects: Option<Objects>,
}

impl Demo {
    pub async fn start(addresses: &Addresses, cluster: &Cluster) -> anyhow::Result<Self> {
        let stats = StatsClient::builder("demo").start(addresses.stats.channel()?);
        // A head start, so that the first look shows something.
        (0..50).flat_map(|_| traffic::one_request()).for_each(|stat| stats.record(stat));
        let objects = match cluster.kubeconfig() {
            Some(kubeconfig) => Some(Objects::create(&kubeconfig, cluster.is_throwaway()).await?),
            None => None,
        };
        Ok(Self { stats, objects })
    }

    pub async fn run(&self) -> Infallible {
        let mut ticks = 0u32;
        loop {
            traffic::one_request().for_each(|stat| self.stats.record(stat));
            if let Some(objects) =
                self.objects.as_ref().filter(|_| ticks.is_multiple_of(TICKS_PER_POD_CHANGE))
            {
                objects.change_pods(ticks / TICKS_PER_POD_CHANGE).await;
            }
            ticks = ticks.wrapping_add(1);
            tokio::time::sleep(TICK).await;
        }
    }

    pub async fn finish(self) {
        if let Some(objects) = self.objects
            && !matches!(tokio::time::timeout(CLEAN_UP_TIMEOUT, objects.remove()).await, Ok(Ok(())))
        {
            note(format_args!(
                "The demo's objects are still there: kubectl delete namespace,csr -l {}",
                objects::LABEL
            ));
        }
    }
}
