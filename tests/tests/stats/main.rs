//! The aggregator as a process, with its clients, the gateway and a real Prometheus.

mod cli;
mod clients;
mod durability;
mod overload;
mod pipeline;
mod queries;
mod reports;

use std::time::Duration;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    Figures, GetPolicyStatsRequest, PolicyStat, PolicyStats, ReportRequest, ReportResponse,
};
use purser_tests::Running;
use tonic::Status;
use tonic::transport::Channel;

struct Aggregator {
    service: Running,
}

impl Aggregator {
    async fn start(args: &[&str]) -> Self {
        Self { service: Running::start("stats-aggregator", args).await }
    }

    fn client(&self) -> StatsServiceClient<Channel> {
        StatsServiceClient::new(self.service.channel())
    }

    async fn send(&self, request: ReportRequest) -> Result<ReportResponse, Status> {
        Ok(self.client().report(request).await?.into_inner())
    }

    async fn record(&self, stats: impl IntoIterator<Item = PolicyStat>) {
        self.send(batch("", 0, stats)).await.unwrap();
    }

    async fn get(&self, policy: &str) -> Result<PolicyStats, Status> {
        let request = GetPolicyStatsRequest { policy: policy.into(), ..Default::default() };
        Ok(self.client().get_policy_stats(request).await?.into_inner().stats.unwrap())
    }

    async fn total(&self, policy: &str) -> Figures {
        *self.get(policy).await.unwrap().admission.unwrap().total.unwrap()
    }
}

fn batch(
    sender: &str,
    sequence: u64,
    stats: impl IntoIterator<Item = PolicyStat>,
) -> ReportRequest {
    ReportRequest {
        sender: sender.into(),
        sequence,
        stats: stats.into_iter().collect(),
        ..Default::default()
    }
}

fn millis(millis: u64) -> Option<prost_types::Duration> {
    Duration::from_millis(millis).try_into().ok()
}

/// A validation that took this many milliseconds.
fn stat(policy: &str, time: u64) -> PolicyStat {
    PolicyStat { policy: policy.into(), validation_time: millis(time), ..PolicyStat::default() }
}

fn blocked(stat: PolicyStat, namespace: &str) -> PolicyStat {
    PolicyStat { blocked: true, namespace: namespace.into(), ..stat }
}
