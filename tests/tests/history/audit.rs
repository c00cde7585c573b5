//! Audit input as forwarders and log rotation deliver it.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use purser_tests::{Pki, Postgres, Running, eventually, run, tool};
use serde_json::Value;
use tempfile::TempDir;

use crate::*;

/// Returns the status and the answer.
pub async fn post(url: &str, body: &[u8], args: &[&str]) -> (u16, String) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(body).unwrap();
    let data = format!("@{}", file.path().display());
    let usual = ["-sS", "--noproxy", "*", "-w", "%{http_code}", "--data-binary", &data, url];
    let output = run(tool("curl"), &[&usual, args].concat(), "").await.stdout;
    let (answer, status) = output.split_at(output.len() - 3);
    (status.parse().unwrap(), answer.into())
}

async fn denials(aggregator: &Running) -> Value {
    json(aggregator, "stats get no-latest").await["admission"]["total"]["blocked"].clone()
}

#[tokio::test]
async fn events_count_once_through_resends_restarts_and_replicas() {
    let database = Postgres::start();
    let store = format!("--store={}", database.url());
    for args in [&[][..], &[store.as_str()]] {
        let (mut aggregator, log) = (Running::start(AGGREGATOR, args).await, sample_log(5));
        let other = Running::start(AGGREGATOR, args).await;
        for _ in 0..2 {
            for replica in [&aggregator, &other] {
                assert_eq!(post(&replica.http_url("/audit"), log.as_bytes(), &[]).await.0, 200);
            }
            aggregator.restart().await;
        }
        let expected = [
            "Deployment/web 1",
            "Pod/audited-and-denied 1",
            "Pod/denied-by-policy 1",
            "Pod/dry-run 1",
        ];
        assert_eq!(violations(&aggregator, "--policy no-latest", "workload count").await, expected);
        assert_eq!(denials(&aggregator).await, 4);

        // The same Audit-IDs at another time are other requests.
        post(&aggregator.http_url("/audit"), sample_log(3).as_bytes(), &[]).await;
        assert_eq!(violations(&aggregator, "--workload web", "count").await, ["2"]);
        let then = json(&aggregator, "stats --since 7h --until 210m --sort blocked").await;
        let first = &then["policies"][0];
        assert_eq!(
            (first["policy"].as_str(), first["admission"]["total"]["blocked"].as_u64()),
            (Some("no-latest"), Some(4))
        );
    }
}

#[tokio::test]
async fn bad_input_is_refused_and_counted_while_the_rest_is_taken() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let (url, log) = (aggregator.http_url("/audit"), sample_log(2));
    let with_body = log.replace(
        r#""sourceIPs""#,
        r#""requestObject":{"data":{"password":"hunter2"}},"sourceIPs""#,
    );
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(
        &[
            b"\xef\xbb\xbf{\"kind\":\"Ev\r\n\xff\xfe\r\n",
            with_body.replace('\n', "\r\n").as_bytes(),
        ]
        .concat(),
    )
    .unwrap();
    let (status, answer) =
        post(&url, &gzip.finish().unwrap(), &["-H", "Content-Encoding: gzip"]).await;
    assert!(
        status == 200 && answer.contains(r#""refused":2"#) && answer.contains(r#""taken":30"#),
        "{answer}"
    );
    assert_eq!(denials(&aggregator).await, 4);

    assert_eq!(post(&url, b"hello", &[]).await.0, 400);
    assert_eq!(post(&url, &vec![b' '; (64 << 20) + 1], &[]).await.0, 413);
    assert_eq!(post(&url, log.as_bytes(), &["-H", "Origin: https://example.com"]).await.0, 403);
    assert_eq!(
        aggregator.metric(r#"purser_stats_audit_events_total{outcome="refused"}"#).await,
        Some(4.0)
    );
    let files =
        fs::read_dir(&aggregator.folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&Vec::from_iter(files).concat()).into_owned();
    assert!(stored.contains("pin the image's tag") && !stored.contains("hunter2"));
}

#[tokio::test]
async fn posting_needs_tls_and_the_right_to_report() {
    let (pki, log) = (Pki::new(), sample_log(2));
    let tokens = pki.path("tokens.csv");
    fs::write(&tokens, "writer,a,1,purser:report\nreader,b,2,purser:read\n").unwrap();
    let flags = [
        ("tls-cert-file", "server.crt"),
        ("tls-private-key-file", "server.key"),
        ("token-auth-file", "tokens.csv"),
    ];
    let flags = flags.map(|(flag, file)| format!("--{flag}={}", pki.path(file)));
    let aggregator = Running::start(AGGREGATOR, &flags.each_ref().map(String::as_str)).await;
    for (scheme, token, expected) in [
        ("https", "writer", 200),
        ("https", "reader", 403),
        ("https", "other", 401),
        ("http", "writer", 403),
    ] {
        let args = [
            "--cacert",
            &pki.clean_copy("ca.crt"),
            "-H",
            &format!("Authorization: Bearer {token}"),
        ];
        let url = format!("{scheme}://{}/audit", aggregator.http);
        assert_eq!(post(&url, log.as_bytes(), &args).await.0, expected, "{scheme} {token}");
    }

    let port = purser_tests::Port::reserve().unwrap();
    let mut command = binary(AGGREGATOR);
    command
        .current_dir(&aggregator.folder)
        .args(["--store=sqlite://other.db", "--grpc-listen=127.0.0.1:0"]);
    command.arg(format!("--http-listen=0.0.0.0:{}", port.address().port()));
    let _exposed =
        purser_tests::Process::spawn(&mut command, &aggregator.folder.path().join("exposed.log"))
            .unwrap();
    eventually("a refusal", async || {
        let answer = post(&format!("http://{port}/audit"), log.as_bytes(), &[]).await;
        if answer.0 == 403 && answer.1.contains("needs TLS and authentication") {
            Ok(())
        } else {
            Err(answer)
        }
    })
    .await;
}

#[tokio::test]
async fn a_log_is_followed_through_each_kind_of_rotation_also_while_we_are_away() {
    let folder = TempDir::new().unwrap();
    let (path, beside) = (folder.path().join("audit.log"), |name| folder.path().join(name));
    let mut aggregator =
        Running::start(AGGREGATOR, &[&format!("--audit-log={}", path.display())]).await;
    let append = |text: &str| {
        fs::File::options()
            .create(true)
            .append(true)
            .open(&path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap()
    };
    let expect = async |aggregator: &Running, count: &str| {
        expect_violations(aggregator, "--workload web", "count", &[count]).await
    };
    eventually("the missing file to show", async || {
        let shown = purser(&aggregator, "stats").await.success();
        shown.contains("audit.log: No such file").then_some(()).ok_or(shown)
    })
    .await;

    let first = sample_log(10);
    let (start, rest) = first.split_at(first.find("web-5c96b8469").unwrap());
    append(start);
    expect_violations(&aggregator, "--namespace ranged", "count", &["1"]).await;
    append(rest);
    expect(&aggregator, "1").await;

    append(&sample_log(9));
    fs::remove_file(&path).unwrap();
    append(&sample_log(8));
    expect(&aggregator, "3").await;

    aggregator.process.kill();
    append(&sample_log(7));
    fs::rename(&path, beside("audit-2026-01-02T03-04-05.678.log")).unwrap();
    append(&sample_log(6));
    fs::copy(&path, beside("audit.log.1")).unwrap();
    fs::write(&path, "x".repeat(17 << 20) + "\n" + &sample_log(5)).unwrap();
    aggregator.restart().await;
    expect(&aggregator, "6").await;
    assert_eq!(denials(&aggregator).await, 24);
    assert_eq!(
        aggregator.metric(r#"purser_stats_audit_events_total{outcome="refused"}"#).await,
        Some(1.0)
    );
}
