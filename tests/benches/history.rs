//! Audit events beside `jq`, filters over many violations, and lists of many policies.
//!
//! The audit log repeats a real API server's events, and its time includes creating the store. The
//! violations are of 200 policies, 1,000 namespaces and 5,000 users over 29 days.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::violation_service_client::ViolationServiceClient;
use purser_proto::stats::v1::{
    self, ListViolationsRequest, PolicyStat, ReportRequest, TimeRange, ViolationDetails,
    ViolationFilter,
};
use purser_tests::{
    Running, binary, cpu_time, median, own_memory_mib, peak_memory_mib, sample, tool,
};
use tempfile::TempDir;

const AGGREGATOR: &str = "stats-aggregator";
const SAMPLES: &str = include_str!("../cases/stats/audit.jsonl");
const DAY: Duration = Duration::from_hours(24);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let parts = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    for (events, one_in) in
        [(50_000, 100), (500_000, 100), (50_000, 10)].into_iter().filter(|_| is_wanted("audit"))
    {
        audit(events, one_in).await;
    }
    for policies in [10_000, 100_000].into_iter().filter(|_| is_wanted("list")) {
        list(policies).await;
    }
    for violations in [100_000, 1_000_000].into_iter().filter(|_| is_wanted("filters")) {
        filters(violations).await;
    }
}

/// One event in `one_in` is a refusal, of one of 1,000 pods.
async fn audit(events: usize, one_in: usize) {
    let folder = TempDir::new().unwrap();
    let (path, lines) = (folder.path().join("events"), Vec::from_iter(SAMPLES.lines()));
    let mut file = BufWriter::new(File::create(&path).unwrap());
    let start = jiff::Timestamp::now() - Duration::from_hours(1);
    for number in 0..events {
        let time = (start + Duration::from_millis(number as u64)).to_string();
        let line =
            lines[usize::from(number % one_in == 0)].replace("2026-12-29T03:32:03", &time[..19]);
        let line = line.replace("denied-by-policy", &format!("pod{}", number / one_in % 1000));
        writeln!(file, "{}", line.replace(r#""auditID":""#, &format!(r#""auditID":"{number}"#)))
            .unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let began = Instant::now();
        let selected = tool("jq")
            .args(["-c", "select(.responseStatus.code >= 400)"])
            .arg(&path)
            .output()
            .unwrap();
        theirs.push(began.elapsed().as_secs_f64());
        assert_eq!(selected.stdout.iter().filter(|it| **it == b'\n').count(), events / one_in);
        ours.push(follow(&path, events).await);
    }
    let [ours, theirs] = [ours, theirs].map(|it| events as f64 / median(it));
    println!(
        "{events} audit events, 1 in {one_in} refused: {ours:.0} a second, jq {theirs:.0}, {:.1} times",
        ours / theirs
    );
}

/// The seconds from the process's start until it has stored the whole file.
async fn follow(path: &std::path::Path, events: usize) -> f64 {
    let began = Instant::now();
    let aggregator = Running::spawn(binary(AGGREGATOR), &["--audit-log", path.to_str().unwrap()]);
    let taken = |page: String| sample(&page, r#"purser_stats_audit_events_total{outcome="taken"}"#);
    while purser_tests::http_get(&aggregator.http_url("/metrics")).await.ok().and_then(taken)
        != Some(events as f64)
    {
        assert!(began.elapsed() < Duration::from_secs(120));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    began.elapsed().as_secs_f64()
}

async fn report(aggregator: &Running, count: usize, stat: impl Fn(usize) -> PolicyStat) {
    let mut client = StatsServiceClient::new(aggregator.channel());
    for first in (0..count).step_by(10_000) {
        let stats = (first..count.min(first + 10_000)).map(&stat).collect();
        client.report(ReportRequest { stats, ..Default::default() }).await.unwrap();
    }
}

async fn list(policies: usize) {
    let aggregator = Running::start(AGGREGATOR, &["--max-policies=100000"]).await;
    report(&aggregator, policies, |number| {
        let validation_time =
            Duration::from_micros(100 + number as u64 * 7919 % 9973).try_into().ok();
        PolicyStat { policy: format!("policy-{number}"), validation_time, ..Default::default() }
    })
    .await;
    // A range moves the stats from memory to their rows.
    purser_stats(&aggregator, &["--since=1h", "--top=1"]);
    for args in [&[][..], &["-o", "json"], &["--since=1h"]] {
        let (before, rounds) = (cpu_time(aggregator.process.id()), 200_000 / policies as u32);
        let memory = (0..rounds).map(|_| purser_stats(&aggregator, args)).fold(0.0, f64::max);
        let cpu = (cpu_time(aggregator.process.id()) - before) / rounds;
        println!(
            "{policies} policies, stats {args:?}: the aggregator's CPU {cpu:.2?}, the command's memory {memory:.0} MiB"
        );
    }
}

/// Returns the command's peak memory.
fn purser_stats(aggregator: &Running, args: &[&str]) -> f64 {
    let mut command: Command = binary("purser");
    let mut child = command
        .args(["stats", "--stats-aggregator", &aggregator.grpc_url()])
        .args(args)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut memory = 0.0f64;
    while child.try_wait().unwrap().is_none() {
        memory = memory.max(own_memory_mib(child.id()).unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    memory
}

/// They are spread evenly over 29 days, 200 policies, 1,000 namespaces and 5,000 users.
async fn filters(violations: usize) {
    // The default size holds fewer than a million.
    let mut aggregator = Running::start(AGGREGATOR, &["--max-history-size=2Gi"]).await;
    let (now, began) = (SystemTime::now(), Instant::now());
    report(&aggregator, violations, |number| {
        let details = ViolationDetails {
            workload: format!("Deployment/app{}", number / 7),
            user: format!("user-{}@example.com", number % 4999),
            message: format!(
                "the container {} must set runAsNonRoot, and pin its image's tag",
                number % 7
            ),
            time: Some((now - (29 * DAY).mul_f64(1.0 - number as f64 / violations as f64)).into()),
            dry_run: false,
        };
        let (policy, namespace) =
            (format!("policy-{}", number % 199), format!("team-{}", number % 997));
        let (blocked, result) = (number % 10 > 0, v1::Result::Fail.into());
        PolicyStat {
            policy,
            namespace,
            blocked,
            result,
            violation: Some(details.into()),
            ..Default::default()
        }
    })
    .await;
    let (rate, filling) = (
        violations as f64 / began.elapsed().as_secs_f64(),
        peak_memory_mib(aggregator.process.id()),
    );
    let (stored, restarted) = (aggregator.metrics().await, Instant::now());
    assert!(
        !stored.contains("purser_stats_history_trims_total{kind=\"violation\""),
        "some were dropped"
    );
    aggregator.restart().await;
    let size = fs::metadata(aggregator.folder.path().join("purser-stats.db")).unwrap().len() >> 20;
    println!(
        "{violations} violations: stored {rate:.0} a second in {filling:.0} MiB; {size} MiB on disk; a start takes {:.1?}",
        restarted.elapsed()
    );

    let (none, ago) = (ViolationFilter::default, |days: u32| Some((now - days * DAY).into()));
    let given = |text: &str| Some(text.to_owned());
    for (name, filter, since, until) in [
        ("none", none(), None, None),
        ("policy", ViolationFilter { policy: given("policy-7"), ..none() }, None, None),
        ("namespace", ViolationFilter { namespace: given("team-7"), ..none() }, None, None),
        ("workload", ViolationFilter { workload: given("Deployment/app7"), ..none() }, None, None),
        ("user", ViolationFilter { user: given("user-7@example.com"), ..none() }, None, None),
        ("action", ViolationFilter { action: given("audit"), ..none() }, None, None),
        ("since", none(), ago(1), None),
        ("until", none(), None, ago(28)),
    ] {
        let request = ListViolationsRequest {
            filter: Some(filter),
            range: Some(TimeRange { since, until }),
            page_size: 1000,
            ..Default::default()
        };
        let (mut client, mut millis) =
            (ViolationServiceClient::new(aggregator.channel()), Vec::new());
        for _ in 0..5 {
            let began = Instant::now();
            assert!(
                !client
                    .list_violations(request.clone())
                    .await
                    .unwrap()
                    .into_inner()
                    .violations
                    .is_empty()
            );
            millis.push(began.elapsed().as_secs_f64() * 1e3);
        }
        println!(
            "  {name}: median {:.0} ms, first {:.0} ms",
            median(millis.iter().copied()),
            millis[0]
        );
    }
    println!("  peak memory {:.0} MiB", peak_memory_mib(aggregator.process.id()));
    let file = aggregator.folder.path().join("backup").display().to_string();
    for args in [&["export", &file][..], &["import", &file, "--replace"]] {
        let began = Instant::now();
        purser_stats(&aggregator, args);
        println!(
            "  {}: {:.1?}, peak memory {:.0} MiB",
            args[0],
            began.elapsed(),
            peak_memory_mib(aggregator.process.id())
        );
    }
}
