//! The status page, in Chromium. The screenshots stay in `target/tmp/status-page`.

use std::io::Cursor;
use std::path::Path;
use std::process::Command;

use purser_proto::stats::v1::PolicyStat;
use purser_tests::{Port, Running, eventually, run};

use crate::support::{report, stat};

async fn chromium(url: &str, args: &[&str]) -> String {
    let profile = tempfile::tempdir().unwrap();
    let is_installed = Command::new("chromium").arg("--version").output().is_ok();
    assert!(
        is_installed,
        "chromium is not on PATH: install it, as with `apt-get install chromium`"
    );
    let mut command = Command::new("chromium");
    command.arg(format!("--user-data-dir={}", profile.path().display())).args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--hide-scrollbars",
        // Nothing but the page can be reached.
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]);
    run(command, &[args, &[url]].concat(), "").await.success()
}

/// The document as the browser holds it.
async fn dom(url: &str) -> String {
    let dom = chromium(url, &["--dump-dom"]).await;
    for outside in ["<script", "<img", "<iframe", "@import", "url(", "href=\"http", "href=\"//"] {
        assert!(!dom.contains(outside), "{outside} in {dom}");
    }
    dom
}

/// The document, once each section says its words. A busy machine can make a source miss its turn.
pub async fn dom_saying(url: &str, expected: &[(&str, &str)]) -> String {
    eventually("the page", async || {
        let dom = dom(url).await;
        match expected.iter().find(|(id, says)| !section(&dom, id).contains(says)) {
            Some((id, says)) => Err(format!("no {says:?} in {}", section(&dom, id))),
            None => Ok(dom),
        }
    })
    .await
}

fn section<'a>(dom: &'a str, id: &str) -> &'a str {
    let (_, rest) = dom.split_once(&format!("id=\"{id}\"")).expect(id);
    rest.split_once("</section>").unwrap().0
}

/// Takes a screenshot in each colour scheme, and checks that it is that scheme and is not blank.
pub async fn assert_light_and_dark(url: &str, name: &str, height: u32) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("status-page");
    std::fs::create_dir_all(&folder).unwrap();
    for (scheme, setting, background, ink) in
        [("light", 1, 200..=255, 0..=80), ("dark", 0, 0..=50, 180..=255)]
    {
        let path = folder.join(format!("{name}-{scheme}.png"));
        let _ = std::fs::remove_file(&path);
        let flags = [
            format!("--screenshot={}", path.display()),
            format!("--window-size=1280,{height}"),
            format!("--blink-settings=preferredColorScheme={setting}"),
        ];
        chromium(url, &flags.each_ref().map(String::as_str)).await;
        let greens = greens(&std::fs::read(&path).unwrap());
        let pixels = |range: &std::ops::RangeInclusive<u8>| {
            greens.iter().filter(|it| range.contains(it)).count()
        };
        assert!(pixels(&background) > greens.len() * 8 / 10, "{name} is not {scheme}");
        assert!(pixels(&ink) > 1000, "{name} has no text in {scheme}");
    }
}

fn greens(image: &[u8]) -> Vec<u8> {
    let mut reader = png::Decoder::new(Cursor::new(image)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let channels = reader.next_frame(&mut pixels).unwrap().color_type.samples();
    pixels.into_iter().skip(1).step_by(channels).collect()
}

#[tokio::test]
async fn an_empty_page_says_why_and_names_stay_text() {
    let (aggregator, closed) =
        (Running::start("stats-aggregator", &[]).await, Port::reserve().unwrap());
    let sources =
        [format!("--stats-aggregator={}", aggregator.grpc), format!("--csr-signer={closed}")];
    let gateway = Running::start("metrics-gateway", &[&sources[0], &sources[1]]).await;
    let empty = [
        ("services", "down"),
        ("conditions", "No cluster"),
        ("slowest", "No policy has been timed"),
        ("blocking", "Nothing has been blocked"),
        ("quotas", "--quota-sync URL"),
        ("certificates", "csr-signer did not answer"),
    ];
    dom_saying(&gateway.http_url("/"), &empty).await;
    assert_light_and_dark(&gateway.http_url("/"), "empty", 640).await;

    let markup = PolicyStat { blocked: true, ..stat("<img src=x>", "</td><script>1</script>") };
    let generation_time = std::time::Duration::from_secs(2).try_into().ok();
    report(&aggregator, vec![markup, PolicyStat { generation_time, ..stat("tardy", "") }]).await;
    let filled = dom_saying(&gateway.http_url("/?period=5m"), &[("slowest", "tardy")]).await;
    let (slowest, blocking) = (section(&filled, "slowest"), section(&filled, "blocking"));
    let places =
        ["tardy", "2.00s", "&lt;img src=x&gt;", "3.00ms"].map(|it| slowest.find(it).expect(it));
    assert!(places.is_sorted(), "{slowest}");
    assert_eq!(slowest.matches("<rect").count(), 3);
    assert!(blocking.contains("100.0%") && !blocking.contains("tardy"), "{blocking}");
}
