//! The aggregator's sources and PostgreSQL.

use purser_proto::otlp::metrics_service_client::MetricsServiceClient;
use purser_tests::{KyvernoExport, Running, binary, control_plane, eventually, run};
use serde_json::json;

use crate::{args_of, get, install, named, of_kind, render};

const NAME: &str = "purser-stats-aggregator";

#[tokio::test]
async fn the_sources_work_with_the_flags_and_rights_that_they_are_given() {
    let cluster = control_plane().await;
    let (kyverno, gatekeeper) =
        (json!({"mode": "push"}), json!({"enabled": true, "namespace": "default"}));
    let sources = json!({"apiserver": true, "kyverno": kyverno, "gatekeeper": gatekeeper, "interval": "0.5s"});
    install(&cluster, "purser", "purser", json!({"statsAggregator": {"sources": sources}})).await;

    let deployment = get(&cluster, &["deployment", NAME, "--namespace=purser"]).await;
    let account = format!("system:serviceaccount:purser:{NAME}");
    let kubeconfig = cluster.kubeconfig_as(&account, &["system:authenticated"]).unwrap();
    let mut args = args_of(&deployment);
    args.retain(|arg| ["--scrape", "--watch", "--gatekeeper"].iter().any(|it| arg.starts_with(it)));
    args.extend(["--kubeconfig", kubeconfig.to_str().unwrap()]);
    let aggregator = Running::start("stats-aggregator", &args).await;
    let push = KyvernoExport::new(1).into_request();
    MetricsServiceClient::new(aggregator.channel()).export(push).await.unwrap();
    for source in ["apiserver", "kyverno-otlp", "gatekeeper-events"] {
        let up = format!("purser_stats_source_up{{source=\"{source}\"}}");
        eventually(&up, async || {
            aggregator.metric(&up).await.filter(|up| *up == 1.0).ok_or("down")
        })
        .await;
    }
}

#[tokio::test]
async fn on_postgresql_there_are_replicas_and_no_claim() {
    let postgresql = json!({"urlSecret": {"name": "db"}, "tlsSecret": "db-ca"});
    let sources = json!({"kyverno": {"mode": "scrape"}});
    let values =
        json!({"replicas": 3, "cluster": "east: 1", "postgresql": postgresql, "sources": sources});
    let objects = render(json!({"statsAggregator": values})).await;
    assert!(of_kind(&objects, "PersistentVolumeClaim").is_empty());
    let roles = of_kind(&objects, "Role");
    let of_kyverno = roles.iter().find(|role| role["metadata"]["namespace"] == "kyverno").unwrap();
    assert_eq!(
        of_kyverno["rules"],
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}])
    );

    let deployment = named(&objects, "Deployment", NAME);
    assert_eq!(deployment["spec"]["replicas"], 3);
    let environment = &deployment["spec"]["template"]["spec"]["containers"][0]["env"];
    let store = json!({"name": "PURSER_STORE", "valueFrom": {"secretKeyRef": {"name": "db", "key": "uri"}}});
    assert!(environment.as_array().unwrap().contains(&store), "{environment}");
    let mut args = args_of(deployment);
    assert!(
        args.contains(&"--cluster=east: 1") && !args.iter().any(|arg| arg.starts_with("--store"))
    );
    args.push("--help");
    run(binary("stats-aggregator"), &args, "").await.success();
}
