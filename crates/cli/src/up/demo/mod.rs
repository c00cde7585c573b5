//! `--demo`: made-up activity, named so that nobody mistakes it.

mod health;
mod history;
mod objects;
mod teams;
mod traffic;

use std::convert::Infallible;
use std::time::Duration;

use purser_proto::stats::v1::ReportRequest;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_service::process::note;
use tonic::transport::Channel;

use self::objects::Objects;
use super::control_plane::Cluster;
use super::services::Addresses;

const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_POD_CHANGE: u32 = 15;
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// What must be in place before the services start: the past, and the hours that it has spent.
pub async fn prepare(store: &str, cluster: &Cluster) -> anyhow::Result<()> {
    let now = jiff::Timestamp::now();
    history::write(store, now.as_second()).await?;
    if let Cluster::Throwaway(own) = cluster {
        let client = own.plane.borrow().client();
        teams::carry_hours_over(&client, now).await?;
    }
    Ok(())
}

pub struct Demo {
    stats: StatsServiceClient<Channel>,
    objects: Option<Objects>,
}

impl Demo {
    pub async fn start(addresses: &Addresses, cluster: &Cluster) -> anyhow::Result<Self> {
        let stats = StatsServiceClient::new(addresses.stats.channel()?);
        let objects = match cluster.kubeconfig() {
            Some(kubeconfig) => Some(Objects::create(&kubeconfig, cluster.is_throwaway()).await?),
            None => None,
        };
        Ok(Self { stats, objects })
    }

    pub async fn run(&self) -> Infallible {
        let mut ticks = 0u32;
        loop {
            let request =
                ReportRequest { stats: traffic::one_request(1.0).collect(), ..Default::default() };
            // Made-up figures are not worth a retry.
            let _ = self.stats.clone().report(request).await;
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
