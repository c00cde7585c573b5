//! Every released name still exists, and every new one is recorded in `tests/released`.

use std::collections::BTreeSet;
use std::fs;

use purser_tests::{Running, binary, checkout, control_plane, run};
use serde_json::Value;

use crate::{TO_UPDATE, is_updating, surface};

type Names = BTreeSet<String>;

/// Updating only adds, so that no break can be recorded by accident.
fn assert_kept(file: &str, current: &Names) {
    let path = checkout("tests/released").join(file);
    let text = fs::read_to_string(&path).unwrap_or_default();
    let released: Names = text.lines().map(String::from).collect();
    let gone: Vec<_> = released.difference(current).collect();
    assert!(gone.is_empty(), "released in {file}, and now gone or changed: {gone:#?}");
    if is_updating() {
        return fs::write(path, String::from_iter(current.iter().flat_map(|it| [it, "\n"])))
            .unwrap();
    }
    let new: Vec<_> = current.difference(&released).collect();
    assert!(new.is_empty(), "not yet in {file}; if they break nothing, {TO_UPDATE}: {new:#?}");
}

#[test]
fn commands_and_flags() {
    let mut names = Names::new();
    for surface::Command { name, flags, .. } in surface::commands() {
        for flag in flags {
            let spellings = flag.spelling.split(", ").map(|it| it.split(' ').next().unwrap());
            let spellings: Vec<_> = spellings.map(|it| format!("{name} {it}")).collect();
            let long = spellings.last().unwrap();
            names.extend(flag.variable.map(|variable| format!("{long} env {variable}")));
            names.extend(flag.choices.iter().map(|choice| format!("{long} takes {choice}")));
            names.extend(spellings);
        }
        names.insert(name);
    }
    assert_kept("flags.txt", &names);
}

fn metric_names() -> Names {
    surface::metrics().into_values().flat_map(|metrics| metrics.into_keys()).collect()
}

#[test]
fn metrics() {
    assert_kept("metrics.txt", &metric_names());
}

#[tokio::test]
async fn no_service_serves_a_metric_that_the_search_of_the_source_misses() {
    let (cluster, known) = (control_plane().await, metric_names());
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    for service in purser_tests::chart::SERVICES {
        let text = Running::start(service, &[&kubeconfig]).await.metrics().await;
        let served =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        let ours: Vec<_> = served.filter(|name| !name.starts_with("process_")).collect();
        assert!(!ours.is_empty() && ours.iter().all(|name| known.contains(*name)), "{ours:?}");
    }
}

/// A line for each fact of a schema that a program could rely on.
fn schema_facts(path: &str, schema: &Value, facts: &mut Names) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("description" | "$schema" | "title", _) => {}
            ("properties" | "definitions", Value::Object(fields)) => {
                for (name, field) in fields {
                    facts.insert(format!("{path}.{name}"));
                    schema_facts(&format!("{path}.{name}"), field, facts);
                }
            }
            ("items" | "additionalProperties", Value::Object(_)) => {
                schema_facts(&format!("{path}[]"), value, facts);
            }
            (_, Value::Array(items)) => facts.extend(
                items
                    .iter()
                    .map(|item| format!("{path} {keyword} {}", item.get("rule").unwrap_or(item))),
            ),
            _ => _ = facts.insert(format!("{path} {keyword} {value}")),
        }
    }
}

#[tokio::test]
async fn crd_schemas() {
    let printed = run(binary("purser"), &["crds"], "").await.success();
    let mut facts = Names::new();
    for crd in serde_saphyr::from_multiple::<Value>(&printed).unwrap() {
        let (name, spec) = (crd["metadata"]["name"].as_str().unwrap(), &crd["spec"]);
        facts.insert(format!("{name} is the {} kind {}", spec["scope"], spec["names"]["kind"]));
        let versions = spec["versions"].as_array().unwrap().iter();
        for version in versions.filter(|version| version["served"] == true) {
            let path = format!("{name}/{}", version["name"].as_str().unwrap());
            schema_facts(&path, &version["schema"]["openAPIV3Schema"], &mut facts);
        }
    }
    assert_kept("crds.txt", &facts);
}

#[test]
fn chart_values() {
    let schema = fs::read(checkout("deploy/helm/purser/values.schema.json")).unwrap();
    let mut facts = Names::new();
    schema_facts("values", &serde_json::from_slice(&schema).unwrap(), &mut facts);
    assert_kept("values.txt", &facts);
}
