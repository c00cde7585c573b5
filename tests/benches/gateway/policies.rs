//! A scrape of the gateway beside a scrape of the Pushgateway holding the same series.
//!
//! The gateway reads every figure from the aggregator at each scrape, so the aggregator's time and
//! CPU count as its own. Scrapes alternate, and medians are reported.

use std::io::Read;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{self, PolicyStat, ReportRequest};
use purser_tests::{
    Port, Process, Running, cpu_time, eventually, http_get, median, peak_memory_mib, tool,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::Options;

const EVALUATIONS_PER_POLICY: usize = 200;
const PREFIX: &str = "purser_policy_";

pub type Http = Client<HttpConnector, Full<Bytes>>;

struct Server {
    name: &'static str,
    url: String,
    pids: Vec<u32>,
}

pub async fn run(options: &Options) {
    let http: Http = Client::builder(TokioExecutor::new()).build_http();
    let aggregator = Running::start("stats-aggregator", &[]).await;
    let gateway =
        Running::start("metrics-gateway", &["--stats-aggregator", &aggregator.grpc_url()]).await;
    let text = fill(&aggregator, &gateway, options.series).await;
    let (pushgateway, port) = start_pushgateway(&gateway, &http, &text).await;

    let pids = vec![gateway.process.id(), aggregator.process.id()];
    let servers = [
        Server { name: "metrics-gateway", url: gateway.http_url("/metrics"), pids },
        Server {
            name: "Pushgateway",
            url: format!("http://{port}/metrics"),
            pids: vec![pushgateway.id()],
        },
    ];
    println!("{} series, median of {} scrapes\n", count_series(&text), options.rounds);
    println!(
        "| Encoding | Server | Scrape | CPU a scrape | Body | Times faster |\n|---|---|---|---|---|---|"
    );
    for encoding in ["gzip", "identity"] {
        compare(&http, &servers, encoding, options.rounds, count_series(&text)).await;
    }
    let [ours, store, theirs] =
        [gateway.process.id(), aggregator.process.id(), pushgateway.id()].map(peak_memory_mib);
    println!("\nPeak MiB: gateway {ours:.0}, aggregator {store:.0}, Pushgateway {theirs:.0}");
    for encoding in ["gzip", "identity"] {
        futures::future::join_all((0..32).map(|_| scrape(&http, &servers[0].url, encoding))).await;
        println!(
            "After 32 scrapes at once, {encoding}: gateway {:.0}",
            peak_memory_mib(gateway.process.id())
        );
    }
}

fn count_series(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with(PREFIX)).count()
}

/// Adds policies until there are enough series, and returns their exposition.
async fn fill(aggregator: &Running, gateway: &Running, series: usize) -> String {
    let mut client = StatsServiceClient::new(aggregator.channel());
    let mut random = StdRng::seed_from_u64(1);
    let (mut policies, mut wanted, mut shown) = (0, 10, 0);
    loop {
        for policy in policies..wanted {
            let stats = (0..EVALUATIONS_PER_POLICY).map(|_| stat(policy, &mut random)).collect();
            client.report(ReportRequest { stats, ..Default::default() }).await.unwrap();
        }
        let scraped = gateway.metrics().await;
        let text: String = scraped.split_inclusive('\n').filter(|it| it.contains(PREFIX)).collect();
        if count_series(&text) >= series {
            return text;
        }
        assert!(count_series(&text) > shown, "the services' default limits stop at {shown} series");
        shown = count_series(&text);
        (policies, wanted) = (wanted, (wanted * series).div_ceil(shown));
    }
}

/// Every policy validates, and every other one mutates too. Times run from 0.1 to 100 ms.
fn stat(policy: usize, random: &mut StdRng) -> PolicyStat {
    let blocked = random.random_bool(0.1);
    let mut time =
        || Duration::from_secs_f64(10f64.powf(random.random_range(-4.0..-1.0))).try_into().ok();
    PolicyStat {
        policy: format!("require-something-{policy}"),
        engine: "kyverno".into(),
        validation_time: time(),
        mutation_time: time().filter(|_| policy.is_multiple_of(2)),
        rules_applied: 2,
        blocked,
        result: if blocked { v1::Result::Fail } else { v1::Result::Pass }.into(),
        ..Default::default()
    }
}

async fn start_pushgateway(beside: &Running, http: &Http, text: &str) -> (Process, Port) {
    let (port, mut command) = (Port::reserve().unwrap(), tool("prometheus-pushgateway"));
    command.arg(format!("--web.listen-address={port}")).arg("--persistence.file=");
    let process =
        Process::spawn(&mut command, &beside.folder.path().join("pushgateway.log")).unwrap();
    eventually("the Pushgateway", async || http_get(&format!("http://{port}/-/ready")).await).await;
    let push = Request::put(format!("http://{port}/metrics/job/p")).body(text.to_owned().into());
    let status = http.request(push.unwrap()).await.unwrap().status();
    assert!(status.is_success(), "the push was answered with {status}");
    (process, port)
}

async fn compare(http: &Http, servers: &[Server; 2], encoding: &str, rounds: u32, series: usize) {
    let cpu = |server: &Server| server.pids.iter().map(|pid| cpu_time(*pid)).sum::<Duration>();
    let mut bytes = [0; 2];
    for (server, bytes) in servers.iter().zip(&mut bytes) {
        let body = scrape(http, &server.url, encoding).await;
        assert_eq!(count_series(&decode(&body, encoding)), series, "{}", server.name);
        *bytes = body.len();
    }
    let (cpu_before, mut times) = (servers.each_ref().map(cpu), [Vec::new(), Vec::new()]);
    for _ in 0..rounds {
        for (server, times) in servers.iter().zip(&mut times) {
            let began = Instant::now();
            scrape(http, &server.url, encoding).await;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
    }
    let millis = times.map(median);
    for (index, server) in servers.iter().enumerate() {
        println!(
            "| {encoding} | {} | {:.0} ms | {:.0?} | {:.1} MB | {:.1} |",
            server.name,
            millis[index],
            (cpu(server) - cpu_before[index]) / rounds,
            bytes[index] as f64 / 1e6,
            millis[1] / millis[index],
        );
    }
}

pub async fn scrape(http: &Http, url: &str, encoding: &str) -> Bytes {
    let request = Request::get(url).header(header::ACCEPT_ENCODING, encoding);
    let response = http.request(request.body(Full::default()).unwrap()).await.unwrap();
    assert!(response.status().is_success());
    response.into_body().collect().await.unwrap().to_bytes()
}

pub fn decode(mut body: &[u8], encoding: &str) -> String {
    let mut text = String::new();
    match encoding {
        "gzip" => flate2::read::GzDecoder::new(body).read_to_string(&mut text).unwrap(),
        _ => body.read_to_string(&mut text).unwrap(),
    };
    text
}
