//! What the aggregator is measured against, behind the same listener, layers and codec.

use std::collections::HashMap;

use clap::{Parser, ValueEnum};
use futures::stream::BoxStream;
use parking_lot::Mutex;
use purser_proto::stats::v1::stats_service_server::{StatsService, StatsServiceServer};
use purser_proto::stats::v1::*;
use purser_service::{Error, Service, ServiceFlags, Shutdown};
use tonic::{Request, Response, Status, Streaming};

type Reply<T> = std::result::Result<Response<T>, Status>;

#[derive(Parser)]
pub struct Flags {
    #[command(flatten)]
    service: ServiceFlags<0, 0>,
    #[arg(long)]
    peer: Kind,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Discard,
    /// Adds up in memory only, which favours it.
    OneLock,
}

pub async fn run(flags: Flags, shutdown: Shutdown) -> std::result::Result<(), Error> {
    let peer = Peer { kind: flags.peer, totals: Mutex::default() };
    Service::bind("peer", &flags.service, shutdown)
        .await?
        .with_grpc(StatsServiceServer::new(peer))
        .serve()
        .await
}

struct Peer {
    kind: Kind,
    totals: Mutex<HashMap<String, [i64; 6]>>,
}

fn only_reports<T>() -> Reply<T> {
    Err(Status::unimplemented("this peer only takes reports"))
}

#[tonic::async_trait]
impl StatsService for Peer {
    type ReportStreamStream = BoxStream<'static, std::result::Result<ReportResponse, Status>>;
    type WatchPolicyStatsStream =
        BoxStream<'static, std::result::Result<WatchPolicyStatsResponse, Status>>;

    async fn report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        let request = std::hint::black_box(request.into_inner());
        let counted = request.stats.len() as u32;
        if self.kind == Kind::OneLock {
            for stat in request.stats {
                let [a, b, c] = [stat.mutation_time, stat.validation_time, stat.generation_time]
                    .map(|time| time.map_or(0, |time| time.nanos.into()));
                let amounts = [1, stat.rules_applied.into(), stat.blocked.into(), a, b, c];
                let mut totals = self.totals.lock();
                totals
                    .entry(stat.policy)
                    .or_default()
                    .iter_mut()
                    .zip(amounts)
                    .for_each(|(sum, amount)| *sum += amount);
            }
        }
        Ok(Response::new(ReportResponse { sequence: request.sequence, duplicate: false, counted }))
    }

    async fn report_stream(
        &self,
        _: Request<Streaming<ReportRequest>>,
    ) -> Reply<Self::ReportStreamStream> {
        only_reports()
    }

    async fn get_policy_stats(
        &self,
        _: Request<GetPolicyStatsRequest>,
    ) -> Reply<GetPolicyStatsResponse> {
        only_reports()
    }

    async fn list_policy_stats(
        &self,
        _: Request<ListPolicyStatsRequest>,
    ) -> Reply<ListPolicyStatsResponse> {
        only_reports()
    }

    async fn watch_policy_stats(
        &self,
        _: Request<WatchPolicyStatsRequest>,
    ) -> Reply<Self::WatchPolicyStatsStream> {
        only_reports()
    }

    async fn remove_policy_stats(
        &self,
        _: Request<RemovePolicyStatsRequest>,
    ) -> Reply<RemovePolicyStatsResponse> {
        only_reports()
    }
}
