//! Managed clusters, GitOps tools, and the values that other charts have taught people to expect.

use std::fs;
use std::process::Command;

use purser_tests::chart::{SERVICES, merged};
use purser_tests::{checkout, control_plane, kubectl, run, tool};
use serde_json::{Value, json};

use crate::{everything, get, install, named, of_kind, render};

fn pods(objects: &[Value]) -> Vec<&Value> {
    let paths = ["/spec/template", "/spec/jobTemplate/spec/template"];
    let pods = Vec::from_iter(
        objects.iter().flat_map(|it| paths.iter().filter_map(|path| it.pointer(path))),
    );
    assert_eq!(pods.len(), SERVICES.len() + 2);
    pods
}

fn usual_values() -> Value {
    let extra = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}-extra"}});
    json!({
        "nameOverride": "books", "namespaceOverride": "default",
        "commonLabels": {"cost": "platform"}, "commonAnnotations": {"owner": "a: b"},
        "global": {"imageRegistry": "mirror.example.com:5000", "imagePullSecrets": ["pull"]},
        "image": {"digests": {"quota-sync": format!("sha256:{}", "a".repeat(64))}},
        "extraObjects": [extra, extra.to_string().replace("extra", "text")],
        "quotaSync": {"serviceAccount": {"create": false, "name": "ours"}},
        "tls": {"serviceAccount": {"name": "issuer", "annotations": {"role": "a"}}},
        "metricsGateway": {
            "service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["10.0.0.0/8"]},
            "ingress": {"enabled": true, "className": "inner", "hosts": ["purser.example.com"]},
        },
    })
}

#[tokio::test]
async fn the_usual_values_reach_every_object() {
    let mut objects = render(merged(everything(), usual_values())).await;
    for extra in ["purser-extra", "purser-text"] {
        named(&objects, "ConfigMap", extra);
        objects.retain(|it| it["metadata"]["name"] != extra);
    }
    for metadata in objects.iter().chain(pods(&objects)).map(|it| &it["metadata"]) {
        assert!(
            metadata["labels"]["cost"] == "platform" && metadata["annotations"]["owner"] == "a: b",
            "{metadata}"
        );
        assert_ne!(metadata["namespace"], "purser");
    }
    for spec in pods(&objects).into_iter().map(|it| &it["spec"]) {
        let image = spec["containers"][0]["image"].as_str().unwrap();
        assert!(image.starts_with("mirror.example.com:5000/purser/"), "{image}");
        assert_eq!(image.contains("@sha256:aaa"), image.contains("quota-sync"));
        assert_eq!(spec["imagePullSecrets"], json!([{"name": "pull"}]));
        let account = &spec["serviceAccountName"];
        let is_made =
            of_kind(&objects, "ServiceAccount").iter().any(|it| it["metadata"]["name"] == *account);
        assert_eq!(is_made, account != "ours", "{account}");
        let subject = json!({"kind": "ServiceAccount", "name": account, "namespace": "default"});
        assert!(
            of_kind(&objects, "RoleBinding").iter().any(|it| it["subjects"][0] == subject),
            "{account}"
        );
    }
    assert_eq!(named(&objects, "ServiceAccount", "issuer")["metadata"]["annotations"]["role"], "a");
}

#[tokio::test]
async fn an_install_takes_the_usual_values_and_what_a_hand_run_service_left() {
    let cluster = control_plane().await;
    let left = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "purser-books-csr-signer"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "purser-quota-webhook"}},
    ]});
    run(kubectl(cluster.kubeconfig()), &["create", "-f-"], &left.to_string()).await.success();
    install(&cluster, "purser", "purser", usual_values()).await;
    let gateway = "purser-books-metrics-gateway";
    assert_eq!(get(&cluster, &["service", gateway]).await["spec"]["type"], "LoadBalancer");
    let rule = get(&cluster, &["ingress", gateway]).await["spec"]["rules"][0].take();
    assert_eq!(rule["http"]["paths"][0]["backend"]["service"]["name"], gateway);
}

#[tokio::test]
async fn nothing_goes_into_kube_system_unless_that_is_asked_for() {
    for is_asked in [false, true] {
        let objects = render(merged(everything(), json!({"rolesInKubeSystem": is_asked}))).await;
        assert_eq!(objects.iter().any(|it| it["metadata"]["namespace"] == "kube-system"), is_asked);
        let rules = &named(&objects, "ClusterRole", "purser:purser-metrics-gateway")["rules"];
        assert_eq!(rules.to_string().contains("daemonsets"), !is_asked);
    }
}

#[tokio::test]
async fn argo_cd_prunes_no_data_and_takes_the_job_for_a_hook() {
    let objects = render(json!({})).await;
    let annotation = |object: &Value, name| {
        object["metadata"]["annotations"][format!("argocd.argoproj.io/{name}")].clone()
    };
    let data = ["PersistentVolumeClaim", "CustomResourceDefinition"]
        .map(|it| of_kind(&objects, it))
        .concat();
    assert_eq!(data.len(), 4);
    assert!(data.iter().all(|it| annotation(it, "sync-options") == "Prune=false,Delete=false"));
    assert_eq!(annotation(of_kind(&objects, "Job")[0], "hook"), "Sync");
}

#[tokio::test]
async fn on_openshift_no_group_is_chosen_and_a_label_of_our_own_holds_the_namespace() {
    let authorization = json!({"credentials": {"name": "scraper", "key": "token"}});
    let dropping = json!({"action": "labeldrop", "regex": "pod"});
    let objects = render(json!({
        "openshift": true, "auth": {"http": true}, "dashboards": {"enabled": true},
        "serviceMonitor": {"enabled": true, "authorization": authorization, "metricRelabelings": [dropping], "relabelings": [dropping]},
        "prometheusRule": {"enabled": true, "disabled": {"PurserPolicySlow": true}, "runbookUrl": "https://example.com/runbooks"},
    }))
    .await;
    assert!(pods(&objects).iter().all(|it| it["spec"]["securityContext"]["fsGroup"].is_null()));
    let endpoint =
        &named(&objects, "ServiceMonitor", "purser-metrics-gateway")["spec"]["endpoints"][0];
    assert_eq!(
        [&endpoint["authorization"], &endpoint["bearerTokenFile"]],
        [&authorization, &Value::Null]
    );
    assert_eq!([&endpoint["relabelings"][0], &endpoint["metricRelabelings"][2]], [&dropping; 2]);
    assert_eq!(endpoint["metricRelabelings"][1]["targetLabel"], "object_namespace");

    let rules = named(&objects, "PrometheusRule", "purser-alerts")["spec"].to_string();
    assert!(
        !rules.contains("PurserPolicySlow")
            && rules.contains("https://example.com/runbooks#pursergatewaydown")
    );
    let dashboards = of_kind(&objects, "ConfigMap").into_iter().map(|it| it["data"].to_string());
    for text in dashboards.chain([rules.clone()]) {
        for label in ["namespace,", "namespace=", "namespace)", "namespace}", "namespace }"] {
            let uses = |prefix: &str| text.matches(&format!("{prefix}{label}")).count();
            assert_eq!(uses(""), uses("object_"), "{label} in {text}");
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules).unwrap();
    run(tool("promtool"), &["check", "rules", file.path().to_str().unwrap()], "").await.success();
}

#[tokio::test]
async fn a_parent_chart_can_use_the_switch_and_the_last_releases_values_still_render() {
    let parent = tempfile::tempdir().unwrap();
    let charts = parent.path().join("charts");
    fs::create_dir(&charts).unwrap();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(checkout("deploy/helm/purser"))
            .arg(&charts)
            .status()
            .unwrap()
            .success()
    );
    fs::write(parent.path().join("Chart.yaml"), "{apiVersion: v2, name: parent, version: 1.0.0}")
        .unwrap();
    fs::write(
        parent.path().join("values.yaml"),
        "{purser: {omitFsGroup: true}, global: {image: theirs}}",
    )
    .unwrap();
    let template = async |chart: &std::path::Path, values: Value| {
        let args =
            ["template", "a", chart.to_str().unwrap(), "--kube-version=1.34.0", "--values=-"];
        run(tool("helm"), &args, &values.to_string()).await.success()
    };
    assert!(!template(parent.path(), json!({})).await.contains("fsGroup:"));

    // `helm upgrade --reuse-values` takes the defaults of the chart that was installed.
    fs::copy(checkout("tests/released/values.yaml"), charts.join("purser/values.yaml")).unwrap();
    let on = json!({"enabled": true});
    let values = merged(everything(), json!({"serviceMonitor": on, "prometheusRule": on}));
    assert!(template(&charts.join("purser"), values).await.contains("fsGroup: 65532"));
}
