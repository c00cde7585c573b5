//! What clients report, and how it is asked for.

use purser_stats_client::{Outcome, Stat, StatsClient};
use serde_json::json;

use crate::audit::post;
use crate::*;

async fn send(aggregator: &Running, stats: impl IntoIterator<Item = Stat>) {
    let client = StatsClient::builder("test").start(aggregator.channel());
    stats.into_iter().for_each(|stat| client.record(stat));
    client.shutdown(Duration::from_secs(30)).await.unwrap();
    assert_eq!(client.dropped(), 0);
}

fn by(user: &str, workload: &str, namespace: &str) -> Stat {
    Stat::new("labels")
        .engine("mine")
        .namespace(namespace)
        .user(user)
        .workload(workload)
        .message("add \x1b[2J a label")
}

#[tokio::test]
async fn every_filter_finds_its_violations_and_audits_and_warnings_have_figures() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let refused = |pod| by("ann", pod, "shop").blocked(true);
    send(
        &aggregator,
        [
            refused("Pod/runner-x7k2p"),
            refused("Pod/runner-b4v9z"),
            by("bo", "Deployment/web", "lab").outcome(Outcome::Warn),
            by("bo", "Service/web", "shop").outcome(Outcome::Fail),
            by("cy", "Pod/p", "shop").outcome(Outcome::Pass),
            Stat::new("other").blocked(true).message(&"é".repeat(600)),
        ],
    )
    .await;
    for (filter, expected) in [
        ("--policy labels", &["audit 1", "deny 2", "warn 1"][..]),
        ("-n shop", &["audit 1", "deny 2"]),
        ("--workload web", &["audit 1", "warn 1"]),
        ("--workload deployment/web", &["warn 1"]),
        ("--user ann --since 1m", &["deny 2"]),
        ("--action deny", &["deny 1", "deny 2"]),
        ("--until 1h", &[]),
    ] {
        assert_eq!(violations(&aggregator, filter, "action count").await, expected, "{filter}");
    }
    let row = &json(&aggregator, "violations --user ann").await["violations"][0];
    let fields =
        ["policy", "engine", "namespace", "workload", "user"].map(|it| row[it].as_str().unwrap());
    assert_eq!(fields, ["labels", "mine", "shop", "Pod/runner-*", "ann"]);
    assert!(row["firstSeen"].is_string() && row["lastSeen"].is_string(), "{row}");
    let table = purser(&aggregator, "violations").await.success();
    assert!(
        table.contains(r"add \u{1b}[2J a label")
            && table.contains("é…")
            && table.contains("Covers "),
        "{table}"
    );

    for range in ["", "--since 1h"] {
        let listed = json(&aggregator, &format!("stats {range} --sort audited")).await;
        let activity = &listed["policies"][0]["admission"];
        assert_eq!(
            ["blocked", "warned", "audited"].map(|it| activity["total"][it].as_u64().unwrap()),
            [2, 1, 1]
        );
        let namespaces = ["mostWarnedNamespaces", "mostAuditedNamespaces"]
            .map(|it| activity[it][0]["namespace"].clone());
        assert_eq!(namespaces, ["lab", "shop"]);
    }
    let undecided = purser(&aggregator, "stats --blocked-in nowhere").await.success();
    assert!(
        undecided.contains("1 more policies refused requests whose namespace is not known"),
        "{undecided}"
    );
    let impact = purser(&aggregator, "impact labels").await;
    assert!(
        impact.code == Some(1)
            && impact.stdout.contains("Service/web")
            && !impact.stdout.contains("runner"),
        "{impact:?}"
    );
    assert!(
        purser(&aggregator, "impact unheard").await.failure().contains("no policy has this name")
    );

    purser(&aggregator, "stats remove labels").await.success();
    assert_eq!(json(&aggregator, "stats --since 1h").await["totalSize"], 1);
}

#[tokio::test]
async fn long_lists_come_whole_and_in_order() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let stat =
        |it: u32| Stat::new(format!("p{it:04}")).blocked(true).workload(&format!("Pod/{it}"));
    send(&aggregator, (0..2500).map(stat)).await;
    let expected = Vec::from_iter((0..2500).map(|it| format!("p{it:04}")));
    assert_eq!(violations(&aggregator, "", "policy").await, expected);
    assert!(purser(&aggregator, "violations").await.success().contains("... and more"));
    for range in ["", "--since 1h"] {
        let listed = json(&aggregator, &format!("stats {range} --sort blocked")).await;
        assert_eq!(
            Vec::from_iter(
                listed["policies"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["policy"].as_str().unwrap())
            ),
            expected
        );
    }
}

#[tokio::test]
async fn an_answer_says_what_it_covers_and_a_gap_is_no_zero() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    for hours in [6, 3] {
        post(&aggregator.http_url("/audit"), sample_log(hours).as_bytes(), &[]).await;
    }
    let answer = json(&aggregator, "violations --since 7d").await;
    let (coverage, earliest) = (
        &answer["coverage"],
        answer["violations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["firstSeen"].as_str().unwrap())
            .min(),
    );
    assert!(
        coverage["since"].as_str() <= earliest
            && coverage["since"].as_str().unwrap()[..13] == earliest.unwrap()[..13],
        "{coverage}"
    );
    assert!(
        coverage["gaps"].as_array().unwrap().iter().filter(|it| it["source"] == "audit").count()
            >= 2,
        "{coverage}"
    );

    let answer = json(&aggregator, "stats get no-latest --since 1d").await;
    let activity = &answer["stats"]["admission"];
    let periods = activity["periods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["blocked"], it["precision"]["blocked"]]));
    assert_eq!(Vec::from_iter(periods), vec![json!([4, "PRECISION_AT_LEAST"]); 2]);
    assert_eq!(answer["coverage"]["step"], "300s");
    let shown = purser(&aggregator, "stats --since 1d").await.success();
    assert!(
        shown.contains("Gap: the aggregator was not running") && shown.contains("in periods of 5m"),
        "{shown}"
    );
    assert!(
        purser(&aggregator, "stats --since 20d --until 19d")
            .await
            .success()
            .contains("holds nothing of that time")
    );
    assert!(
        purser(&aggregator, "stats --since 1h --until 2h")
            .await
            .failure()
            .contains("must be before")
    );
}

#[tokio::test]
async fn a_filter_that_cannot_be_answered_says_so_and_personal_data_can_stay_out() {
    let aggregator = Running::start(AGGREGATOR, &["--omit-personal-data"]).await;
    let gateway =
        Running::start("metrics-gateway", &["--stats-aggregator", &aggregator.grpc_url()]).await;
    let why =
        async |filter: &str| purser(&aggregator, &format!("violations {filter}")).await.failure();
    assert!(why("").await.contains("cannot tell: neither Events nor audit events"));
    assert!(why("--standing").await.contains("--watch-policy-reports"));
    send(&aggregator, [by("ann@example.com", "Pod/p", "shop").blocked(true)]).await;
    assert!(why("--policy no-latest").await.contains("only what clients report"));
    post(&aggregator.http_url("/audit"), sample_log(2).as_bytes(), &[]).await;
    assert!(why("--user dev-1").await.contains("--omit-personal-data"));
    assert!(why("--since 30m -n ranged").await.contains("neither Events nor audit events"));
    assert!(why("--action warn").await.contains("leave out most warnings"));
    assert!(
        purser(&aggregator, "violations -n nowhere")
            .await
            .success()
            .starts_with("No violations found.")
    );

    assert_eq!(violations(&aggregator, "-n ranged", "user message count").await, ["  1"]);
    let files = std::fs::read_dir(&aggregator.folder)
        .unwrap()
        .map(|it| std::fs::read(it.unwrap().path()).unwrap());
    let everything = String::from_utf8_lossy(&Vec::from_iter(files).concat()).into_owned()
        + &gateway.metrics().await;
    assert!(
        everything.contains("Pod/over-quota")
            && everything.contains(r#"policy="full/budget",engine="resource-quota""#)
    );
    assert!(
        !["ann@example", "dev-1", "a label", "pin the image"]
            .iter()
            .any(|it| everything.contains(it))
    );
}
