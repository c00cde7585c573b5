//! The console, in Chromium. The screenshots stay in `target/tmp/console`.

use std::path::Path;

use purser_proto::stats::v1::PolicyStat;
use purser_tests::crowd::{Crowd, VIEWS};
use purser_tests::{Browser, Port, Running, eventually};
use serde_json::json;

use crate::support::{report, stat};

/// What is off the screen, or could run or fetch anything.
const FAULTS: &str = "[...document.querySelectorAll('body *')].filter(it => it.getBoundingClientRect().right > innerWidth + 1 \
    || it.matches('script, img, iframe, object') || it.href && it.origin != location.origin).map(it => it.outerHTML.slice(0, 200))";
const BRIGHTNESS: &str = "['backgroundColor', 'color'].map(it => getComputedStyle(document.body)[it].match(/\\d+/g)[1] > 127)";

/// Opens a view until each section says its words. A busy machine can make a source miss its turn.
pub async fn open_saying(browser: &mut Browser, url: &str, expected: &[(&str, &str)]) {
    eventually(url, async || {
        browser.open(url).await;
        for (selector, words) in expected {
            let text = browser.text(selector).await;
            if !text.contains(words) {
                return Err(format!("no {words:?} in {selector}: {text}"));
            }
        }
        Ok(())
    })
    .await;
}

/// Checks the open view at both widths and in both schemes, and leaves a screenshot at each width.
pub async fn assert_fits_every_screen(browser: &mut Browser, name: &str) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("console");
    std::fs::create_dir_all(&folder).unwrap();
    let name = name.replace(|it: char| !it.is_alphanumeric(), "-");
    for (width, scheme, is_kept) in
        [(390, "light", false), (390, "dark", true), (1280, "dark", false), (1280, "light", true)]
    {
        browser.set_screen(width, scheme).await;
        if is_kept {
            browser.screenshot(&folder.join(format!("{name}-{width}.png"))).await;
        }
        assert_eq!(browser.evaluate(FAULTS).await, Ok(json!([])), "{name} at {width}");
        assert_eq!(
            browser.evaluate(BRIGHTNESS).await,
            Ok(json!([scheme == "light", scheme == "dark"])),
            "{name}"
        );
    }
}

#[tokio::test]
async fn an_empty_console_says_why() {
    let (aggregator, closed) =
        (Running::start("stats-aggregator", &[]).await, Port::reserve().unwrap());
    let sources =
        [format!("--stats-aggregator={}", aggregator.grpc), format!("--csr-signer={closed}")];
    let (gateway, mut browser) = (
        Running::start("metrics-gateway", &[&sources[0], &sources[1]]).await,
        Browser::start().await,
    );
    let empty = [
        ("#services", "down"),
        ("#conditions", "No cluster"),
        ("#slowest", "No policy has been timed"),
        ("#blocking", "Nothing was refused"),
        ("#quotas", "--quota-sync URL"),
        ("#certificates", "csr-signer did not answer"),
    ];
    open_saying(&mut browser, &gateway.http_url("/"), &empty).await;
    assert_fits_every_screen(&mut browser, "empty").await;

    let generation_time = std::time::Duration::from_secs(2).try_into().ok();
    report(
        &aggregator,
        vec![
            PolicyStat { blocked: true, ..stat("strict", "") },
            PolicyStat { generation_time, ..stat("tardy", "") },
        ],
    )
    .await;
    let filled = [
        ("#slowest tbody tr:first-child", "tardy"),
        ("#slowest", "3.00ms"),
        ("#blocking tbody", "strict 1 100.0%"),
    ];
    open_saying(&mut browser, &gateway.http_url("/?period=5m"), &filled).await;
    open_saying(
        &mut browser,
        &gateway.http_url("/?since=2020-01-01&until=2020-02-01"),
        &[("#blocking", "No refusal is known")],
    )
    .await;
    browser.submit("since", "last tuesday").await;
    assert!(browser.text("main").await.starts_with("From: expected a time ago"));
}

#[tokio::test]
async fn a_crowd_is_searched_sorted_and_paged_and_hostile_names_stay_text() {
    let (crowd, mut browser) = tokio::join!(Crowd::start(&[]), Browser::start());
    let url = |view: &str| crowd.gateway.http_url(&format!("/{view}"));
    for view in VIEWS {
        eventually(view, async || {
            browser.open(&url(view)).await;
            let text = browser.text("main").await;
            if text.contains("did not answer") { Err(text) } else { Ok(()) }
        })
        .await;
        assert_fits_every_screen(&mut browser, &format!("crowd-{view}")).await;
    }

    open_saying(
        &mut browser,
        &url(""),
        &[("#quotas tbody tr:first-child", "crowd-0/quota-0 pods 212% 17 / 8")],
    )
    .await;
    browser.click("#quotas", "and 1,993 more limits").await;
    browser.submit("q", "crowd-7/ pods").await;
    browser.click("thead", "Quota").await;
    assert!(browser.text("main").await.contains("20 found"));
    assert!(browser.text("tbody").await.starts_with("crowd-7/quota-107 pods 37% 3 / 8"));

    open_saying(&mut browser, &url("policies?since=all"), &[(".search", "10,00")]).await;
    browser.submit("q", "policy-").await;
    browser.click("thead", "Mean").await;
    browser.click(".pager", "Next").await;
    assert!(browser.text("tbody").await.starts_with("policy-9949 "));
    browser.submit("q", "<script>").await;
    browser.click("thead", "Policy").await;
    browser.click("tbody", "<script>").await;
    let shown = r#"</td><script>1</script><img src=x onerror=1>"'&name=x#\u{202e}"#;
    assert_eq!(browser.text("h1").await, shown);
    assert!(browser.text("#figures").await.contains("Refused 2"));
    assert_eq!(browser.text("#violations tbody").await.matches(shown).count(), 4);
    assert_fits_every_screen(&mut browser, "hostile").await;
}
