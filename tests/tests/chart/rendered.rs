//! What can be seen in the manifests alone.

use std::process::Command;

use purser_tests::chart::{SERVICES, helm};
use purser_tests::{Running, binary, checkout, control_plane, run, tool};
use serde_json::{Value, json};

use crate::{args_of, everything, named, of_kind, render};

#[tokio::test]
async fn generated_files_are_fresh() {
    let (helm, purser) = (tool("helm"), binary("purser"));
    let mut generate = Command::new(checkout("deploy/generate"));
    generate.env("HELM", helm.get_program()).env("PURSER", purser.get_program());
    let remedy = format!("{generate:?}");
    let checked = run(generate, &["--check"], "").await;
    assert_eq!(checked.code, Some(0), "{}{}\nRun: {remedy}", checked.stdout, checked.stderr);
}

#[tokio::test]
async fn the_chart_passes_lint_and_has_the_workspaces_version() {
    let chart = checkout("deploy/helm/purser");
    let args = ["lint", "--strict", "--kube-version=1.30.0", chart.to_str().unwrap()];
    run(tool("helm"), &args, "").await.success();

    let text = std::fs::read_to_string(chart.join("Chart.yaml")).unwrap();
    let described: Value = serde_saphyr::from_str(&text).unwrap();
    assert_eq!(described["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn each_service_takes_the_flags_that_it_is_given() {
    for values in [json!({}), everything()] {
        let objects = render(values).await;
        for service in SERVICES {
            let mut args = args_of(named(&objects, "Deployment", &format!("purser-{service}")));
            args.push("--help");
            run(binary(service), &args, "").await.success();
        }
    }
}

#[tokio::test]
async fn a_service_that_is_turned_off_leaves_no_trace() {
    let keys = ["statsAggregator", "quotaSync", "csrSigner", "metricsGateway"];
    for (service, key) in SERVICES.into_iter().zip(keys) {
        let values = json!({key: {"enabled": false}, "serviceMonitor": {"enabled": true}});
        let objects = render(values).await;
        assert_eq!(of_kind(&objects, "Deployment").len(), 3);
        for object in objects {
            let text = object.to_string();
            assert!(!text.contains(&format!("purser-{service}")), "{text}");
        }
    }
}

#[tokio::test]
async fn mistakes_in_values_are_named() {
    for (values, complaint) in [
        (json!({"quotaSink": {}}), "quotaSink"),
        (json!({"quotaSync": {"resourceQuota": "manage"}}), "resourceQuota"),
        (json!({"quotaSync": {"resourceQuotas": "enforce"}}), "observe"),
        (json!({"quotaSync": {"strictQuotas": true}}), "resourceQuotas=manage"),
        (json!({"statsAggregator": {"replicas": 2}}), "replicas"),
        (json!({"csrSigner": {"kubeletServing": {"approve": true}}}), "dnsNames, cidrs or grants"),
        (json!({"csrSigner": {"signingDuration": "365d"}}), "signingDuration"),
        (
            json!({"statsAggregator": {"sources": {"apiserver": true, "interval": "5m"}}}),
            "under 5m",
        ),
        (
            json!({"csrSigner": {"kubeletServing": {"approve": true, "cidrs": ["10.0.0.1"]}}}),
            "cidrs",
        ),
        (
            json!({"csrSigner": {"kubeletServing": {"approve": true, "dnsNames": ["*.example.com"]}}}),
            "dnsNames",
        ),
        (json!({"csrSigner": {"serviceAccount": {"create": false}}}), "serviceAccount.name"),
        (json!({"image": {"digests": {"quota-sync": "latest"}}}), "digests"),
        (json!({"commonLabels": {"app.kubernetes.io/name": "a"}}), "finds its parts"),
        (json!({"metricsGateway": {"ingress": {"enabled": true}}}), "hosts"),
        (
            json!({"prometheusRule": {"enabled": true, "disabled": {"Purser": true}}}),
            "no alert Purser",
        ),
        (
            json!({"openshift": true, "auth": {"http": true}, "serviceMonitor": {"enabled": true}}),
            "authorization",
        ),
        (
            json!({"quotaSync": {"service": {"type": "NodePort"}}}),
            "expose the ClusterQuota webhook",
        ),
        (json!({"serviceMonitor": {"enabled": true, "scrapeTimeout": "1m"}}), "its interval"),
        (json!({"podLabels": {"app.kubernetes.io/name": "a"}}), "finds its pods"),
        (json!({"tls": {"lifetime": "119h"}}), "tls.schedule"),
        (json!({"access": {"read": [{"namespace": "monitoring"}]}}), "name"),
        (json!({"auth": {"kubernetes": false}, "access": {"read": [{"name": "a"}]}}), "needs auth"),
    ] {
        let error = helm("template", "purser", &[], &values).await.failure();
        assert!(error.contains(complaint), "{values}: {error}");
    }
}

#[tokio::test]
async fn an_off_that_yaml_read_as_false_means_off_and_an_empty_mode_the_default() {
    for (mode, flag) in [(json!(false), "off"), (Value::Null, "observe")] {
        let objects = render(json!({"quotaSync": {"resourceQuotas": mode}})).await;
        let args = args_of(named(&objects, "Deployment", "purser-quota-sync"));
        assert!(args.contains(&&*format!("--resource-quotas={flag}")), "{args:?}");
    }
}

#[tokio::test]
async fn the_webhooks_owner_goes_when_cluster_quotas_are_turned_off() {
    let on = render(json!({})).await;
    let args = args_of(named(&on, "Deployment", "purser-quota-sync"));
    let owner = args.iter().find_map(|arg| arg.strip_prefix("--webhook-owner=")).unwrap();
    named(&on, "ClusterRole", owner);
    let off = render(json!({"quotaSync": {"clusterQuotas": {"enabled": false}}})).await;
    assert!(off.iter().all(|object| object["metadata"]["name"] != owner));
}

#[tokio::test]
async fn the_webhook_has_two_replicas_and_its_port_can_be_closed_to_others() {
    let webhook_rule = |objects: &[Value]| {
        let rules = named(objects, "NetworkPolicy", "purser-quota-sync")["spec"]["ingress"].clone();
        rules.as_array().unwrap().iter().find(|it| it["ports"][0]["port"] == 9443).unwrap().clone()
    };
    let plain = render(json!({})).await;
    assert_eq!(named(&plain, "Deployment", "purser-quota-sync")["spec"]["replicas"], 2);
    assert!(webhook_rule(&plain)["from"].is_null());

    let servers = json!([{"ipBlock": {"cidr": "192.0.2.0/28"}}]);
    let values = json!({
        "networkPolicy": {"webhookFrom": servers},
        "quotaSync": {"clusterQuotas": {"clientCAConfigMap": "clients"}},
    });
    let closed = render(values).await;
    assert_eq!(webhook_rule(&closed)["from"], servers);
    let deployment = named(&closed, "Deployment", "purser-quota-sync");
    let pod = &deployment["spec"]["template"]["spec"];
    let file = args_of(deployment)
        .iter()
        .find_map(|it| it.strip_prefix("--webhook-client-ca-file="))
        .unwrap();
    let find = |list: &Value, pointer: &str, value: &str| {
        list.as_array()
            .unwrap()
            .iter()
            .find(|it| it.pointer(pointer) == Some(&json!(value)))
            .unwrap()["name"]
            .clone()
    };
    let mount = find(
        &pod["containers"][0]["volumeMounts"],
        "/mountPath",
        file.strip_suffix("/ca.crt").unwrap(),
    );
    assert_eq!(mount, find(&pod["volumes"], "/configMap/name", "clients"));
}

#[tokio::test]
async fn a_network_policy_admits_only_those_who_were_named() {
    let values = json!({
        "access": {"report": [{"namespace": "engines", "name": "engine"}]},
        "networkPolicy": {"httpFrom": []},
    });
    let objects = render(values).await;
    let release =
        json!({"app.kubernetes.io/name": "purser", "app.kubernetes.io/instance": "purser"});
    assert_eq!(
        named(&objects, "NetworkPolicy", "purser-stats-aggregator")["spec"]["ingress"],
        json!([{"ports": [{"port": 7070}], "from": [
            {"podSelector": {"matchLabels": release}},
            {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "engines"}}},
        ]}])
    );
}

#[tokio::test]
async fn a_service_monitor_follows_the_ports_protection() {
    let endpoint = async |auth: bool| {
        let values = json!({"serviceMonitor": {"enabled": true}, "auth": {"http": auth}});
        let objects = render(values).await;
        assert_eq!(of_kind(&objects, "ServiceMonitor").len(), 4);
        named(&objects, "ServiceMonitor", "purser-metrics-gateway")["spec"]["endpoints"][0].clone()
    };
    assert_eq!(
        endpoint(false).await,
        json!({"port": "http", "interval": "30s", "honorLabels": true})
    );
    let protected = endpoint(true).await;
    assert_eq!(protected["scheme"], "https");
    assert_eq!(protected["tlsConfig"]["serverName"], "purser-metrics-gateway.purser.svc");
    assert!(protected["bearerTokenFile"].is_string());
}

#[tokio::test]
async fn the_alerts_and_dashboards_arrive_whole() {
    let source = |path: &str| std::fs::read_to_string(checkout("deploy").join(path)).unwrap();
    let values = json!({"prometheusRule": {"enabled": true}, "dashboards": {"enabled": true}});
    let objects = render(values).await;
    let alerts: Value = serde_saphyr::from_str(&source("prometheus/alerts.yml")).unwrap();
    assert_eq!(named(&objects, "PrometheusRule", "purser-alerts")["spec"], alerts);

    let overview = named(&objects, "ConfigMap", "purser-dashboard-overview");
    assert_eq!(overview["metadata"]["labels"]["grafana_dashboard"], "1");
    let shipped = overview["data"]["purser-overview.json"].as_str().unwrap();
    assert_eq!(shipped.trim_end(), source("grafana/dashboards/overview.json").trim_end());
}

#[tokio::test]
async fn the_gateway_takes_its_config_and_may_watch_the_kinds_in_it() {
    let kind = json!({
        "apiVersion": "example.com/v1",
        "kind": "Database",
        "resource": "databases",
        "namespace": "shop",
        "up": {"Available": true},
    });
    let objects = render(json!({"metricsGateway": {"config": {"kinds": [kind]}}})).await;
    let in_shop =
        of_kind(&objects, "Role").into_iter().find(|it| it["metadata"]["namespace"] == "shop");
    let rule = json!({"apiGroups": ["example.com"], "resources": ["databases"], "verbs": ["list", "watch"]});
    assert_eq!(in_shop.unwrap()["rules"], json!([rule]));

    let config = objects.iter().find_map(|it| it["data"]["config.yaml"].as_str()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let cluster = control_plane().await;
    let [config, kubeconfig] = [file.path(), cluster.kubeconfig()].map(|it| it.to_str().unwrap());
    Running::start("metrics-gateway", &["--config", config, "--kubeconfig", kubeconfig]).await;
}
