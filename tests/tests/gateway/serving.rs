//! How `/metrics` is served.

use std::io::Read;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use purser_tests::{Port, Running, Signal, eventually, sample};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{assert_promtool_accepts, balance, expect, lines, report, stat};

const TIMEOUT: &str = "X-Prometheus-Scrape-Timeout-Seconds";

async fn scrape(url: String, name: &str, value: &str) -> Result<Response<Bytes>, String> {
    let request = Request::get(url).header(name, value).body(Empty::<Bytes>::new()).unwrap();
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = client.request(request).await.map_err(|it| it.to_string())?.into_parts();
    Ok(Response::from_parts(head, body.collect().await.map_err(|it| it.to_string())?.to_bytes()))
}

fn text(response: &Response<Bytes>) -> &str {
    std::str::from_utf8(response.body()).unwrap()
}

async fn with_aggregator(args: &[&str]) -> (Running, Running) {
    let aggregator = Running::start("stats-aggregator", &[]).await;
    let source = format!("--stats-aggregator={}", aggregator.grpc);
    (aggregator, Running::start("metrics-gateway", &[&[&*source], args].concat()).await)
}

#[tokio::test]
async fn names_stay_text_and_look_alikes_stay_apart_also_in_gzip() {
    let (aggregator, gateway) = with_aggregator(&[]).await;
    let names = [("ab", "c"), ("a", "bc"), ("abc", ""), ("a\",engine=\"bc", ""), ("x\\\n# y", "")];
    report(&aggregator, names.map(|(policy, engine)| stat(policy, engine)).into()).await;
    let expected = [
        "'a',engine='bc'} 1",
        r"'a\',engine=\'bc'} 1",
        "'ab',engine='c'} 1",
        "'abc'} 1",
        r"'x\\\n# y'} 1",
    ];
    expect(&gateway, "purser_policy_evaluations_total{policy=", &expected).await;
    assert_promtool_accepts(&gateway).await;

    let response = scrape(gateway.http_url("/metrics"), "Accept-Encoding", "gzip").await.unwrap();
    assert_eq!(response.headers()[header::CONTENT_ENCODING], "gzip");
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&response.body()[..]).read_to_string(&mut unpacked).unwrap();
    assert_eq!(
        lines(&unpacked, "purser_policy_"),
        lines(&gateway.metrics().await, "purser_policy_")
    );
}

#[tokio::test]
async fn policies_of_many_pages_are_each_served_once() {
    let (aggregator, gateway) = with_aggregator(&[]).await;
    let names: Vec<_> = (0..1001).map(|index| format!("p{index:04}")).collect();
    report(&aggregator, names.iter().rev().map(|name| stat(name, "")).collect()).await;
    let expected: Vec<_> = names.iter().map(|name| format!("'{name}'}} 1")).collect();
    assert_eq!(
        lines(&gateway.metrics().await, "purser_policy_evaluations_total{policy="),
        expected
    );
}

#[tokio::test]
async fn the_cap_cuts_the_largest_family_and_says_how_much() {
    let (aggregator, gateway) = with_aggregator(&["--max-series-per-source=1000"]).await;
    report(&aggregator, (0..100).map(|index| stat(&format!("p{index}"), "")).collect()).await;
    let whole =
        Running::start("metrics-gateway", &["--stats-aggregator", &aggregator.grpc_url()]).await;
    let all = lines(&whole.metrics().await, "purser_policy_").len();

    let metrics = gateway.metrics().await;
    let count = |prefix| lines(&metrics, prefix).len();
    let of_source = |family| sample(&metrics, &format!("{family}{{source=\"stats-aggregator\"}}"));
    assert!((950..=1000).contains(&count("purser_policy_")));
    assert_eq!(of_source("purser_source_series"), Some(count("purser_policy_") as f64));
    assert_eq!(
        of_source("purser_source_series_dropped"),
        Some((all - count("purser_policy_")) as f64)
    );
    assert_eq!(count("purser_policy_blocked_total"), 100);
    assert_eq!(
        count("purser_policy_duration_seconds_bucket"),
        17 * count("purser_policy_duration_seconds_count")
    );
}

#[tokio::test]
async fn a_broken_connection_does_not_cost_a_scrape_its_source() {
    let (gone, aggregator) =
        (Port::reserve().unwrap(), Running::start("stats-aggregator", &[]).await);
    let service = balance([gone.address(), aggregator.grpc.address()]).await;
    let gateway =
        Running::start("metrics-gateway", &[&format!("--stats-aggregator={service}")]).await;
    assert_eq!(
        lines(&gateway.metrics().await, "purser_source_up"),
        ["{source='stats-aggregator'} 1"]
    );
}

/// Takes connections and never answers.
async fn silent_source() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flag = format!("--csr-signer={}", listener.local_addr().unwrap());
    (listener, flag)
}

#[tokio::test]
async fn a_slow_source_costs_only_its_own_series() {
    let (_listener, silent) = silent_source().await;
    let (mut aggregator, gateway) = with_aggregator(&[&silent]).await;
    report(&aggregator, vec![stat("p", "")]).await;
    let becomes = async |evaluations: Option<f64>| {
        eventually("the scrape", async || {
            let response = scrape(gateway.http_url("/metrics"), TIMEOUT, "1").await?;
            let found = sample(text(&response), "purser_policy_evaluations_total{policy=\"p\"}");
            if found == evaluations {
                Ok(text(&response).to_owned())
            } else {
                Err(format!("{found:?}"))
            }
        })
        .await
    };
    let metrics = becomes(Some(1.0)).await;
    assert_eq!(
        lines(&metrics, "purser_source_up{source="),
        ["'stats-aggregator'} 1", "'csr-signer'} 0"]
    );
    assert_eq!(
        lines(&metrics, "purser_source_error"),
        ["{source='csr-signer',code='DeadlineExceeded'} 1"]
    );

    aggregator.process.signal(Signal::STOP);
    becomes(None).await;
    aggregator.process.signal(Signal::CONT);
    becomes(Some(1.0)).await;
}

/// Returns once the scrape waits for its source and the gateway has begun to drain.
async fn drain_during_a_scrape(
    shutdown_timeout: &str,
) -> (Running, TcpStream, tokio::task::JoinHandle<Result<Response<Bytes>, String>>) {
    let (listener, silent) = silent_source().await;
    let mut gateway =
        Running::start("metrics-gateway", &[&silent, "--shutdown-timeout", shutdown_timeout]).await;
    let scraping = tokio::spawn(scrape(gateway.http_url("/metrics"), TIMEOUT, "60"));
    let (held, _) = listener.accept().await.unwrap();
    gateway.process.signal(Signal::TERM);
    eventually("the port to close", async || {
        TcpStream::connect(gateway.http.address()).await.err().ok_or(())
    })
    .await;
    (gateway, held, scraping)
}

#[tokio::test]
async fn shutdown_lets_a_scrape_finish() {
    let (mut gateway, held, scraping) = drain_during_a_scrape("90s").await;
    drop(held);
    let response = scraping.await.unwrap().unwrap();
    assert_eq!(sample(text(&response), "purser_source_up{source=\"csr-signer\"}"), Some(0.0));
    assert!(gateway.exited().await.success());
}

#[tokio::test]
async fn shutdown_does_not_wait_past_its_deadline() {
    let (mut gateway, _held, scraping) = drain_during_a_scrape("300ms").await;
    assert!(!gateway.exited().await.success());
    assert!(gateway.process.log().contains("--shutdown-timeout"));
    scraping.await.unwrap().unwrap_err();
}

#[tokio::test]
async fn scrapes_past_the_limit_are_refused_and_counted() {
    let (listener, silent) = silent_source().await;
    let gateway = Running::start("metrics-gateway", &[&silent]).await;
    let scrapes =
        (0..33).map(|_| tokio::spawn(scrape(gateway.http_url("/metrics"), TIMEOUT, "60")));
    let (first, _, rest) = futures::future::select_all(scrapes).await;
    assert_eq!(first.unwrap().unwrap().status(), 503);
    drop(listener);
    for response in futures::future::join_all(rest).await {
        assert_eq!(response.unwrap().unwrap().status(), 200);
    }
    expect(&gateway, "purser_limit_refusals_total{limit='scrapes'}", &[" 1"]).await;
}
