//! Three look-alike Kyverno replicas push 20 policies in every namespace, one push after another.
//! Every point rises in every push, which is the worst case.

use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::Parser;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use prost::Message;
use purser_proto::otlp::metrics_service_server::{
    MetricsService, MetricsServiceServer, SERVICE_NAME,
};
use purser_proto::otlp::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use purser_service::{Service, ServiceFlags, Shutdown};
use purser_tests::{KyvernoExport, Postgres, Running, median, peak_memory_mib};
use tonic::{Request, Response, Status};

use crate::load::stored_evaluations;

const POLICIES: u64 = 20;
const REPLICAS: u64 = 3;
const ROUND: Duration = Duration::from_secs(1);
/// Stands for a count until it is overwritten in the encoded message.
const MARK: u64 = 0x7e_5a3c_9b17;

/// An encoded export with the places of its counts, and how many namespaces each one sums up.
struct Template {
    message: Vec<u8>,
    counts: Vec<(usize, u64)>,
}

impl Template {
    fn new(replica: u64, namespaces: u64) -> Self {
        let mut export = KyvernoExport::new(1_700_000_000_000_000_000 + replica);
        for policy in 0..POLICIES {
            let refusals = (0..namespaces).map(|n| (format!("namespace-{n}"), MARK));
            export.refused(&format!("require-labels-{policy}"), refusals);
        }
        export.times.iter_mut().for_each(|times| times.sum = Some(1.0));
        let encoded = export.into_request().encode_to_vec();
        let message = [&[0][..], &(encoded.len() as u32).to_be_bytes(), &encoded].concat();
        let counts = message.windows(8).enumerate().filter_map(|(at, bytes)| {
            let factor = [1, namespaces].into_iter().find(|n| bytes == (n * MARK).to_le_bytes());
            Some((at, factor?))
        });
        Self { counts: counts.collect(), message }
    }

    async fn push(&self, to: &Running, count: u64) {
        let mut message = self.message.clone();
        for (at, factor) in &self.counts {
            message[*at..][..8].copy_from_slice(&(factor * count).to_le_bytes());
        }
        let request = http::Request::post(format!("{}/{SERVICE_NAME}/Export", to.grpc_url()))
            .header("content-type", "application/grpc")
            .body(Full::new(Bytes::from(message)));
        let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
        let (head, body) = client.request(request.unwrap()).await.unwrap().into_parts();
        let body = body.collect().await.unwrap();
        assert!(body.trailers().is_some_and(|it| it["grpc-status"] == "0"), "{head:?}");
    }
}

pub async fn compare(namespaces: u64, rounds: usize, database: &Postgres) {
    let templates: Vec<_> =
        (0..REPLICAS).map(|replica| Template::new(replica, namespaces)).collect();
    let mut peer = Running::spawn(Command::new(std::env::current_exe().unwrap()), &["--discard"]);
    peer.ready().await;
    let sqlite = Running::start("stats-aggregator", &[]).await;
    let postgres = Running::start("stats-aggregator", &["--store", &database.url()]).await;
    let mut contenders =
        [("decode and discard", peer), ("SQLite", sqlite), ("PostgreSQL", postgres)]
            .map(|(name, server)| (name, server, 0, Vec::new()));

    let points = POLICIES * (namespaces + 1);
    for _ in 0..rounds {
        for (_, server, count, rates) in &mut contenders {
            let (began, before) = (Instant::now(), *count);
            while began.elapsed() < ROUND {
                *count += 1;
                for template in &templates {
                    template.push(server, *count).await;
                }
            }
            rates.push(
                ((*count - before) * REPLICAS * points) as f64 / began.elapsed().as_secs_f64(),
            );
        }
    }
    let mebibytes = templates[0].message.len() as f64 / f64::from(1 << 20);
    println!("\n{namespaces} namespaces: {points} points and {mebibytes:.1} MiB a push\n");
    println!("| server | points/s | of discarding | peak MiB |\n|---|---|---|---|");
    let discarding = median(contenders[0].3.clone());
    for (name, server, _, rates) in &contenders {
        let (rate, memory) = (median(rates.clone()), peak_memory_mib(server.process.id()));
        println!("| {name} | {rate:.0} | {:.0}% | {memory:.0} |", 100.0 * rate / discarding);
    }
    for (_, server, count, _) in &contenders[1..] {
        assert_eq!(stored_evaluations(server).await, count * REPLICAS * POLICIES * namespaces);
    }
    let url = contenders[1].1.grpc_url();
    let page =
        Running::start("metrics-gateway", &["--stats-aggregator", &url]).await.metrics().await;
    let series = page.lines().filter(|line| line.starts_with("purser_policy_")).count();
    println!("\n{} series in, {series} out", REPLICAS * points);
}

#[derive(Parser)]
pub struct DiscardFlags {
    #[command(flatten)]
    service: ServiceFlags<0, 0>,
    #[arg(long)]
    discard: bool,
}

/// The generated server, on the same listener as the aggregator's.
pub async fn discard(flags: DiscardFlags, shutdown: Shutdown) -> Result<(), purser_service::Error> {
    let api = MetricsServiceServer::new(Discard).max_decoding_message_size(64 << 20);
    Service::bind("discard", &flags.service, shutdown).await?.with_grpc(api).serve().await
}

struct Discard;

#[tonic::async_trait]
impl MetricsService for Discard {
    async fn export(
        &self,
        _: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        Ok(Response::new(ExportMetricsServiceResponse::default()))
    }
}
