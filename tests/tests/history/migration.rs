//! From store format 1.

use std::fs;
use std::process::Command;

use purser_stats_client::{Stat, StatsClient};
use purser_tests::{Postgres, checkout, tool};
use tempfile::TempDir;

use crate::*;

const COPIES: u64 = 3000;

/// Copies the first policy and its slots, so that a migration takes long enough to be interrupted.
fn enlarging(prefix: &str, more_columns: &str, name: &str) -> String {
    let numbers = format!(
        "WITH RECURSIVE n (i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < {})",
        COPIES + 9
    );
    format!(
        "{numbers} INSERT INTO {prefix}policies SELECT i, {name}, engine, cluster, first_report, last_report {more_columns}
             FROM n, {prefix}policies WHERE id = 0;
         {numbers} INSERT INTO {prefix}slots SELECT position, i, cause, start, figures FROM n, {prefix}slots WHERE policy = 0;"
    )
}

#[tokio::test]
async fn a_migration_that_is_killed_at_any_point_loses_nothing() {
    let (folder, database) = (TempDir::new().unwrap(), Postgres::start());
    let file = folder.path().join("stats.db").display().to_string();
    fs::copy(checkout("tests/released/store-1/sqlite.db"), &file).unwrap();
    let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    run(tool("python3"), &["-c", script, &file, &enlarging("", "", "'copy-' || i")], "")
        .await
        .success();
    database
        .sql(&fs::read_to_string(checkout("tests/released/store-1/postgresql.sql")).unwrap())
        .unwrap();
    database.sql(&enlarging("purser_", ", version", "('copy-' || i)::bytea")).unwrap();

    for store in [format!("sqlite://{file}"), database.url()] {
        let (mut aggregator, mut kills) =
            (Running::spawn(binary(AGGREGATOR), &["--store", &store]), 0);
        let has_logged = |it: &Running, words: &str| it.process.log().matches(words).count();
        while has_logged(&aggregator, "listening") == 0 {
            assert_eq!(aggregator.process.exit_status(), None);
            if has_logged(&aggregator, "migrating") > kills {
                tokio::time::sleep(Duration::from_millis(10 << kills.min(10))).await;
                aggregator.respawn();
                kills += 1;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        aggregator.ready().await;
        let listed = json(&aggregator, "stats --name-contains copy-").await;
        let sum: u64 = listed["policies"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["admission"]["total"]["evaluations"].as_u64())
            .sum();
        assert!(kills >= 2 && sum == 2 * COPIES && listed["damaged"][0].is_null(), "{kills} {sum}");
        assert_eq!(
            json(&aggregator, "stats get require-lábels").await["admission"]["total"]["evaluations"],
            4
        );
    }
}

#[tokio::test]
#[ignore = "needs the first release's programs; run .ci/full upgrade"]
async fn an_upgrade_of_replicas_under_load_loses_no_acknowledged_stat() {
    let first = std::env::var("FIRST_RELEASE").expect("run .ci/full upgrade");
    let database = Postgres::start();
    let args = ["--store", &database.url()];
    let mut old =
        [(); 2].map(|()| Running::spawn(Command::new(format!("{first}/{AGGREGATOR}")), &args));
    for replica in &mut old {
        replica.ready().await;
    }
    let clients = old
        .each_ref()
        .map(|it| StatsClient::builder("test").linger(Duration::ZERO).start(it.channel()));
    let mut sent = 0;
    let send = async {
        loop {
            clients.iter().for_each(|client| client.record(Stat::new("p")));
            sent += 2;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let upgrade = async {
        eventually("some load", async || {
            (clients[1].delivered() > 500).then_some(()).ok_or("little")
        })
        .await;
        let new = Running::start(AGGREGATOR, &args).await;
        for replica in &mut old {
            replica.replace_with(AGGREGATOR, &args).await;
        }
        new
    };
    let new = tokio::select! { () = send => unreachable!(), new = upgrade => new };
    for client in &clients {
        client.shutdown(Duration::from_secs(30)).await.unwrap();
    }
    assert_eq!(json(&new, "stats get p").await["admission"]["total"]["evaluations"], sent);
}
