//! The dashboards and the console on `purser up --demo`.

use std::path::Path;

use purser_tests::{
    Browser, Port, Process, Signal, binary, checkout, eventually, http_get, run, tool,
};
use serde_json::{Value, json};

use crate::console::{assert_fits_every_screen, open_saying};

const DASHBOARDS: [&str; 5] = ["overview", "policies", "quotas", "certificates", "cluster-health"];

#[tokio::test]
async fn the_demo_fills_every_panel_and_every_view() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = binary("purser");
    command.current_dir(&folder).args(["up", "--demo", "--free-ports"]);
    let mut up = Process::spawn(&mut command, &folder.path().join("up.log")).unwrap();
    let gateway = eventually("the banner", async || {
        let log = up.log();
        let row = log.lines().find(|line| line.starts_with("metrics-gateway "));
        row.and_then(|row| Some(row.split_once("http://")?.1.trim().to_owned())).ok_or(log.clone())
    })
    .await;
    let prometheus = Prometheus::start(folder.path(), &gateway);

    for name in DASHBOARDS {
        let path = checkout(&format!("deploy/grafana/dashboards/{name}.json"));
        let dashboard = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        check_dashboard(&prometheus, &dashboard).await;
    }
    drop(prometheus);
    check_console(&format!("http://{gateway}/")).await;

    up.signal(Signal::INT);
    eventually("the exit", async || up.exit_status().ok_or("it runs")).await;
}

#[tokio::test]
async fn grafanas_own_models_read_all_of_each_dashboard() {
    let mut python = tool("python3");
    python
        .arg(checkout("tests/tests/gateway/dashboards.py"))
        .args(DASHBOARDS.map(|it| checkout(&format!("deploy/grafana/dashboards/{it}.json"))));
    assert_eq!(run(python, &[], "").await.success(), "");
}

struct Prometheus {
    _process: Process,
    port: Port,
}

impl Prometheus {
    /// The job `twice` scrapes the gateway as two replicas.
    fn start(folder: &Path, gateway: &str) -> Self {
        let job = |name: &str, replicas: &[&str]| {
            let target = |replica| json!({"targets": [gateway], "labels": {"instance": replica}});
            let targets: Vec<_> = replicas.iter().map(target).collect();
            json!({"job_name": name, "honor_labels": true, "static_configs": targets})
        };
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [job("once", &["a"]), job("twice", &["a", "b"])],
        });
        std::fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
        let (port, mut command) = (Port::reserve().unwrap(), tool("prometheus"));
        // Debian's build has other defaults for these two.
        command
            .current_dir(folder)
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={port}"));
        Self {
            _process: Process::spawn(&mut command, &folder.join("prometheus.log")).unwrap(),
            port,
        }
    }

    /// Waits for a result with a number in it.
    async fn series(&self, query: &str) -> Vec<Value> {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let url = format!("http://{}/api/v1/query?query={encoded}", self.port);
        eventually(query, async || {
            let answer: Value = serde_json::from_str(&http_get(&url).await?).unwrap();
            let series = answer["data"]["result"].as_array().unwrap();
            let is_number = |series: &Value| series["value"][1] != "NaN";
            if series.iter().any(is_number) { Ok(series.clone()) } else { Err(answer.to_string()) }
        })
        .await
    }
}

async fn check_dashboard(prometheus: &Prometheus, dashboard: &Value) {
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    let [source, job, filters @ ..] = &variables[..] else { panic!("{variables:?}") };
    assert!(source["type"] == "datasource" && job["name"] == "job" && !filters.is_empty());
    // As Grafana does with "All" chosen. A variable that is not declared stays, and fails the query.
    let expand = |query: &Value, job: &str| {
        let query = query.as_str().unwrap().replace("$job", job);
        let query = query.replace("$__rate_interval", "1m").replace("$__range", "1h");
        filters.iter().fold(query, |query, filter| {
            let name = format!("${}", filter["name"].as_str().unwrap());
            query.replace(&name, filter["allValue"].as_str().unwrap())
        })
    };

    for variable in &variables[1..] {
        let query = expand(&variable["query"], "once");
        let arguments = query.strip_prefix("label_values(").and_then(|it| it.strip_suffix(')'));
        let (selector, label) = arguments.unwrap().rsplit_once(", ").unwrap();
        assert!(prometheus.series(selector).await.iter().any(|it| it["metric"][label].is_string()));
    }
    for panel in dashboard["panels"].as_array().unwrap() {
        assert_eq!(panel["datasource"]["uid"], "${datasource}");
        for target in panel["targets"].as_array().unwrap() {
            let once = prometheus.series(&expand(&target["expr"], "once")).await;
            assert_legend_is_filled(target, &once[0]["metric"]);
            eventually(
                &format!("two gateways to give one answer in {}", panel["title"]),
                async || {
                    let once = prometheus.series(&expand(&target["expr"], "once")).await;
                    let twice = prometheus.series(&expand(&target["expr"], "twice")).await;
                    // The jobs scrape at different moments, so only a multiple can be told apart.
                    let is_alike = once.len() == twice.len() && total(&twice) <= 1.5 * total(&once);
                    if is_alike { Ok(()) } else { Err((once, twice)) }
                },
            )
            .await;
        }
    }
}

fn total(series: &[Value]) -> f64 {
    let values = series.iter().map(|it| it["value"][1].as_str().unwrap().parse::<f64>().unwrap());
    values.filter(|value| value.is_finite()).map(f64::abs).sum()
}

fn assert_legend_is_filled(target: &Value, labels: &Value) {
    for part in target["legendFormat"].as_str().unwrap_or_default().split("{{").skip(1) {
        let (label, _) = part.split_once("}}").unwrap();
        assert!(labels[label].is_string(), "{label} is not among {labels} in {target}");
    }
}

async fn check_console(url: &str) {
    let mut browser = Browser::start().await;
    let views: [(&str, &[_]); 13] = [
        ("policies", &[("tbody", "demo-verify-images")]),
        (
            "policy?name=demo-verify-images&engine=demo",
            &[("#refusals", "refused"), ("#latency", "not known"), ("#violations", "Sample:")],
        ),
        ("violations?q=checkout", &[("tbody", "exceeded quota: demo-team")]),
        ("quotas", &[("tbody", "4 waiting")]),
        (
            "quota?name=demo-ci",
            &[
                ("#limits", "Waiting pods 4"),
                ("#budget-0", "hours so far"),
                ("#usage-0", "Queue"),
                ("#usage-1", "limit"),
            ],
        ),
        ("namespaces", &[("tbody", "demo-batch")]),
        ("namespace?name=demo-shop", &[("#quotas", "demo-team"), ("#workloads", "Deployment/web")]),
        ("usage?by=workload", &[("tbody", "Job/train")]),
        ("signers", &[("#signers", "example.com/demo")]),
        ("signer?name=kubernetes.io/kube-apiserver-client", &[("#issued", "purser-demo-approved")]),
        ("requests", &[("tbody", "purser-demo-pending")]),
        (
            "health",
            &[("#conditions", "demo-ingress"), ("#changes", "Available"), ("#versions", "1.")],
        ),
        (
            "",
            &[
                ("#services", "1 replica"),
                ("#conditions", "DiskPressure: True"),
                ("#blocking", "demo-require-labels"),
                ("#refused", "demo-shop"),
            ],
        ),
    ];
    for (view, expected) in views {
        open_saying(&mut browser, &format!("{url}{view}"), expected).await;
        assert_fits_every_screen(&mut browser, &format!("demo-{view}")).await;
    }

    // What refused the team in the last day, and why.
    browser.click("header", "Quotas").await;
    browser.click("tbody", "demo-team").await;
    browser.click("#violations .more", "violations").await;
    let listed = browser.text("tbody").await;
    assert!(
        listed.contains("demo-web Deployment/blog demo-author Sample: the label team is required")
            && !listed.contains("demo-batch"),
        "{listed}"
    );
}
