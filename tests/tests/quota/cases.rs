//! Replays the cases in `tests/cases/quota`, which were recorded from kube-controller-manager 1.34.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::{StreamExt, stream};
use purser_tests::{ControlPlane, control_plane, eventually_within, minor_version};
use serde_json::{Value, json};

use crate::support::{Namespace, manager, values};

/// Less than the life of a charge, so that no case passes by one expiring.
const TIMEOUT: Duration = Duration::from_secs(35);
/// A status must last this long, so that a flicker is no pass.
const HOLD: Duration = Duration::from_millis(200);

/// Cases whose objects an older server does not take, by how their names begin, with the first
/// version that takes them by default.
const SINCE: [(&str, u32); 7] = [
    ("pvc-allocated-resources", 32),
    ("resize-", 33),
    ("dra-", 34),
    ("pod-level-", 34),
    ("scope-best-effort", 34),
    ("scope-other-kinds", 34),
    ("scope-volume-attributes-", 34),
];

#[tokio::test]
async fn recorded_cases_pass_under_the_stock_role() {
    replay_all(&[]).await;
}

#[tokio::test]
async fn recorded_cases_pass_with_strict_quotas() {
    replay_all(&["--strict-quotas"]).await;
}

async fn replay_all(args: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases/quota");
    let mut files = [cases_in(&root.join("slow")), cases_in(&root)].concat();
    let cluster = control_plane().await;
    let minor = minor_version(&cluster.client()).await;
    files.retain(|file| {
        let name = file.file_name().unwrap().to_str().unwrap();
        SINCE.iter().all(|(start, since)| minor >= *since || !name.starts_with(start))
    });
    let service = manager(&cluster, args).await;
    stream::iter(files).for_each_concurrent(12, |file| replay(&cluster, file)).await;
    let log = service.process.log();
    assert!(!log.contains("forbidden"), "{log}");
    assert_eq!(service.metric("purser_quota_unreadable_objects_total").await, Some(0.0));
}

fn cases_in(folder: &Path) -> Vec<PathBuf> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|it| it == "json")).collect();
    assert!(!cases.is_empty(), "no cases in {}", folder.display());
    cases
}

async fn replay(cluster: &ControlPlane, file: PathBuf) {
    let case: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let namespace = Namespace::new(cluster, case["name"].as_str().unwrap()).await;
    for object in case["cluster"].as_array().into_iter().flatten() {
        namespace.create(object).await;
    }
    for (number, step) in (1..).zip(case["steps"].as_array().unwrap()) {
        let (verb, body) = step.as_object().unwrap().iter().next().unwrap();
        let place = format!("{}, step {number}", namespace.name);
        match verb.as_str() {
            "expect" => expect(&namespace, body, &place).await,
            // Admission learns of a new priority or runtime class a moment after it is stored.
            _ => {
                eventually_within(TIMEOUT, &place, async || act(&namespace, verb, body).await).await
            }
        }
    }
}

async fn act(namespace: &Namespace, verb: &str, body: &Value) -> kube::Result<()> {
    let path =
        async || format!("{}/{}", namespace.collection(body).await, body["name"].as_str().unwrap());
    match verb {
        "create" => namespace.try_create(body).await?,
        "patch" => {
            let subresource =
                body["subresource"].as_str().map_or(String::new(), |it| format!("/{it}"));
            let path = format!("{}{subresource}?fieldValidation=Strict", path().await);
            namespace.send("PATCH", &path, &body["merge"]).await?
        }
        "delete" => {
            let options = json!({"gracePeriodSeconds": body["gracePeriodSeconds"]});
            namespace.send("DELETE", &path().await, &options).await?
        }
        _ => panic!("unknown step {verb}"),
    };
    Ok(())
}

async fn expect(namespace: &Namespace, expected: &Value, place: &str) {
    let matches = async || {
        let status = namespace.status(expected["quota"].as_str().unwrap()).await;
        let same =
            ["hard", "used"].iter().all(|part| values(&status[part]) == values(&expected[part]));
        if same { Ok(()) } else { Err(format!("{status}, not {expected}")) }
    };
    eventually_within(TIMEOUT, place, async || {
        matches().await?;
        tokio::time::sleep(HOLD).await;
        matches().await
    })
    .await;
}
