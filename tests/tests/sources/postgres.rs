//! Replicas on a real PostgreSQL server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use purser_proto::otlp::metrics_service_client::MetricsServiceClient;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest, ReportResponse};
use purser_tests::{Postgres, Running, Signal, binary, http_get, new_ca};
use rcgen::{CertificateParams, CertifiedIssuer, DnType, KeyPair};
use tempfile::TempDir;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::otlp::{push, refusals};
use crate::support::*;

const SENDERS: u64 = 4;
const BATCH: u64 = 50;

async fn report(to: &Channel, sender: u64, sequence: u64) -> Result<ReportResponse, Status> {
    let stat = PolicyStat { policy: "p".into(), blocked: true, ..PolicyStat::default() };
    let (sender, stats) = (sender.to_string(), vec![stat; BATCH as usize]);
    let request = ReportRequest { sender, sequence, stats, ..ReportRequest::default() };
    Ok(StatsServiceClient::new(to.clone()).report(request).await?.into_inner())
}

/// Clients that go on to the next replica until one answers.
struct Load {
    replicas: [Channel; 3],
    stop: AtomicBool,
    batches: AtomicU64,
    pushed: AtomicU64,
}

impl Load {
    async fn until_answered<T, F: Future<Output = Result<T, Status>>>(
        &self,
        first: u64,
        call: impl Fn(Channel) -> F,
    ) -> T {
        for attempt in first..first + 12_000 {
            match call(self.replicas[attempt as usize % 3].clone()).await {
                Ok(answer) => return answer,
                Err(status) => {
                    assert!(!matches!(status.code(), Code::InvalidArgument | Code::OutOfRange))
                }
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("no replica answers");
    }

    async fn send(self: Arc<Self>, sender: u64) {
        for sequence in (1..).take_while(|_| !self.stop.load(Relaxed)) {
            let call = |to| async move { report(&to, sender, sequence).await };
            self.until_answered(sender + sequence, call).await;
            self.batches.fetch_add(1, Relaxed);
            assert!(self.until_answered(sender + sequence + 1, call).await.duplicate);
        }
    }

    async fn push(self: Arc<Self>) {
        for count in (1..).take_while(|_| !self.stop.load(Relaxed)) {
            let call = |to| async move {
                MetricsServiceClient::new(to).export(refusals("pushed", count).into_request()).await
            };
            self.until_answered(count, call).await;
            self.pushed.store(count, Relaxed);
        }
    }

    async fn goes_on(&self) {
        let progress = || [&self.batches, &self.pushed].map(|count| count.load(Relaxed));
        let [batches, pushed] = progress();
        becomes(true, async || progress()[0] > batches + 30 && progress()[1] > pushed + 3).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn totals_are_exact_while_replicas_and_the_database_are_killed_in_turn() {
    let mut database = Postgres::start();
    let store = format!("--store={}", database.url());
    let mut replicas = [(); 3].map(|()| Running::spawn(binary(AGGREGATOR), &[&store]));
    for replica in &mut replicas {
        replica.ready().await;
    }
    let (stop, batches, pushed) = Default::default();
    let load = Arc::new(Load {
        replicas: replicas.each_ref().map(Running::channel),
        stop,
        batches,
        pushed,
    });
    let senders = (0..SENDERS).map(|sender| tokio::spawn(load.clone().send(sender)));
    let clients: Vec<_> = senders.chain([tokio::spawn(load.clone().push())]).collect();

    for replica in &mut replicas {
        load.goes_on().await;
        replica.process.kill();
        load.goes_on().await;
        replica.restart().await;
        load.goes_on().await;

        database.kill();
        assert_eq!(report(&replica.channel(), 9, 1).await.unwrap_err().code(), Code::Unavailable);
        assert_eq!(push(replica, refusals("lost", 1)).await.unwrap_err().code(), Code::Unavailable);
        assert_eq!(blocked(replica, "", "p").await, Err(Code::Unavailable), "never a stale answer");
        let readyz = replica.http_url("/readyz");
        becomes(true, async || http_get(&readyz).await.is_err_and(|why| why.contains("is away")))
            .await;
        database.start_again();
    }
    load.goes_on().await;
    load.stop.store(true, Relaxed);
    futures::future::try_join_all(clients).await.unwrap();

    let expected = total(&replicas[0], "", "p").await.unwrap();
    assert_eq!(expected.blocked(), load.batches.load(Relaxed) * BATCH);
    for replica in &replicas {
        assert_eq!(total(replica, "", "p").await.as_ref(), Ok(&expected));
        assert_eq!(blocked(replica, "kyverno", "pushed").await, Ok(load.pushed.load(Relaxed)));
    }
}

#[tokio::test]
async fn a_replica_that_freezes_in_its_turn_holds_the_others_up_only_for_a_while() {
    let database = Postgres::start();
    let store = format!("--store={}", database.url());
    let (mut frozen, other) =
        (Running::start(AGGREGATOR, &[&store]).await, Running::start(AGGREGATOR, &[&store]).await);
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
                CREATE TRIGGER slow AFTER INSERT ON purser_journal EXECUTE FUNCTION slow()";
    database.sql(slow).unwrap();
    let channel = frozen.channel();
    let first_try = tokio::spawn(async move { report(&channel, 1, 1).await });
    let in_its_turn = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    becomes(true, async || first_try.is_finished() || database.sql(in_its_turn).unwrap() == "1")
        .await;
    frozen.process.signal(Signal::STOP);

    becomes(true, async || report(&other.channel(), 1, 1).await.is_ok()).await;
    frozen.process.signal(Signal::CONT);
    becomes(Ok(BATCH), async || blocked(&frozen, "", "p").await).await;
}

#[tokio::test]
async fn a_store_moves_from_sqlite_to_postgresql_whole() {
    let (mut database, folder) = (Postgres::start(), TempDir::new().unwrap());
    let old = Running::start(AGGREGATOR, &[]).await;
    report(&old.channel(), 1, 1).await.unwrap();
    push(&old, refusals("pushed", 5)).await.unwrap();
    let file = folder.path().join("stats.backup").display().to_string();
    let exported = purser_stats(&old, &["export", &file]).await;
    assert_eq!(exported.stderr, "Receiving: 100% of 1 KiB\nExported 2 policies.\n");

    // It waits for a database that is not there yet.
    database.kill();
    let mut new = Running::spawn(binary(AGGREGATOR), &["--store", &database.url()]);
    becomes(true, async || new.process.log().contains("is away")).await;
    database.start_again();
    new.ready().await;
    let imported = purser_stats(&new, &["import", &file]).await;
    assert_eq!(imported.stderr, "Sending: 100% of 1 KiB\nImported 2 policies.\n");
    for (engine, policy) in [("", "p"), ("kyverno", "pushed")] {
        assert_eq!(
            total(&new, engine, policy).await.unwrap(),
            total(&old, engine, policy).await.unwrap()
        );
    }
    assert!(report(&new.channel(), 1, 1).await.unwrap().duplicate);
    push(&new, refusals("pushed", 6)).await.unwrap();
    assert_eq!(blocked(&new, "kyverno", "pushed").await, Ok(6));

    assert!(purser_stats(&new, &["import", &file]).await.failure().contains("add --replace"));
    let other = purser_stats(&new, &["import", "--replace", &script("webhook.py")]).await.failure();
    assert!(other.contains("is not one that `purser stats export` wrote"), "{other}");
    purser_stats(&new, &["import", "--replace", &file]).await.success();
    assert_eq!(blocked(&new, "kyverno", "pushed").await, Ok(5));
}

/// The certificate and its key.
fn issue(ca: &CertifiedIssuer<'_, KeyPair>, name: &str) -> (String, String) {
    let (mut params, key) =
        (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    (params.signed_by(&key, ca).unwrap().pem(), key.serialize_pem())
}

#[tokio::test]
async fn tls_is_verified_as_the_url_asks_and_no_password_is_logged() {
    let (ca, folder) = (new_ca(), TempDir::new().unwrap());
    let (server, client) = (issue(&ca, "localhost"), issue(&ca, "purser"));
    let access = "hostssl postgres all 127.0.0.1/32 scram-sha-256\nhostssl template1 all 127.0.0.1/32 cert\n";
    let files = [
        ("server.crt", &*server.0),
        ("server.key", &server.1),
        ("ca.crt", &ca.pem()),
        ("pg_hba.conf", access),
    ];
    let database = Postgres::start_with(&files, &["ssl=on", "ssl_ca_file=ca.crt"]);
    let saved = |name: &str, pem: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("\u{feff}{}\r\nnotes", pem.replace('\n', "\r\n"))).unwrap();
        path.display().to_string()
    };
    let (ours, other) = (saved("ca", &ca.pem()), saved("other", &new_ca().pem()));
    let identity =
        format!("sslcert={}&sslkey={}", saved("cert", &client.0), saved("key", &client.1));

    let port = database.port.address().port();
    let (by_name, by_address) = (format!("localhost:{port}"), format!("127.0.0.1:{port}"));
    let cases = [
        (format!("hunter2@{by_address}/postgres"), ""),
        (format!("hunter2@{by_address}/postgres?sslmode=require&channel_binding=require"), ""),
        (format!("hunter2@{by_address}/postgres?sslmode=verify-ca&sslrootcert={ours}"), ""),
        (format!("hunter2@{by_name}/postgres?sslmode=verify-full&sslrootcert={ours}"), ""),
        (format!("@{by_name}/template1?sslmode=verify-full&sslrootcert={ours}&{identity}"), ""),
        (
            format!("hunter2@{by_address}/postgres?sslmode=verify-full&sslrootcert={ours}"),
            "not valid for name",
        ),
        (
            format!("hunter2@{by_name}/postgres?sslmode=verify-ca&sslrootcert={other}"),
            "invalid peer certificate",
        ),
        (
            format!("hunter2@{by_name}/postgres?sslmode=verify-ca&sslrootcert={ours}.gone"),
            "cannot read sslrootcert",
        ),
        (format!("hunter2@{by_address}/postgres?sslmode=disable"), "no encryption"),
        (format!("hunter22@{by_address}/postgres"), "password authentication failed"),
    ];
    for (rest, refusal) in cases {
        let store = format!("--store=postgres://purser:{rest}");
        let mut aggregator = Running::spawn(binary(AGGREGATOR), &[&store]);
        if refusal.is_empty() {
            aggregator.ready().await;
            report(&aggregator.channel(), 1, 1).await.unwrap();
        } else {
            assert!(!aggregator.exited().await.success());
        }
        let log = aggregator.process.log();
        assert!(log.contains(refusal) && !log.contains("hunter2"), "{rest}: {log}");
    }
}

#[tokio::test]
async fn no_report_fails_through_a_pooler_in_transaction_mode() {
    let database = Postgres::start();
    let (_pooler, port) = database.pooler().await;
    let store = ["--store", &format!("postgres://purser:hunter2@{port}/postgres")];
    let replicas = join_all([(); 3].map(|()| Running::start(AGGREGATOR, &store))).await;
    join_all(replicas.iter().zip(0..).map(async |(replica, sender)| {
        for sequence in 1..=100 {
            report(&replica.channel(), sender, sequence).await.unwrap();
        }
    }))
    .await;
    for replica in &replicas {
        assert_eq!(blocked(replica, "", "p").await, Ok(3 * 100 * BATCH));
        assert_eq!(replica.metric("purser_stats_store_failures_total").await, Some(0.0));
    }
}

#[tokio::test]
async fn a_silent_host_is_passed_over_and_libpqs_options_and_variables_hold() {
    let database = Postgres::start();
    database.sql(r#"CREATE ROLE "me@corp" SUPERUSER LOGIN PASSWORD 'hunter2'"#).unwrap();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "postgres://{},{}/postgres?user=me@corp&connect_timeout=2&target_session_attrs=primary\
         &keepalives_count=3&gssencmode=disable&client_encoding=UTF8&sslsni=0",
        silent.local_addr().unwrap(),
        database.port
    );
    let mut command = binary(AGGREGATOR);
    command.env("PGPASSWORD", "hunter2");
    let mut aggregator = Running::spawn(command, &["--store", &url]);
    aggregator.ready().await;
    report(&aggregator.channel(), 0, 1).await.unwrap();

    let mut wary = binary(AGGREGATOR);
    wary.env("PGSSLMODE", "require");
    let mut wary = Running::spawn(wary, &["--store", &database.url()]);
    assert!(!wary.exited().await.success() && wary.process.log().contains("TLS"));
}
