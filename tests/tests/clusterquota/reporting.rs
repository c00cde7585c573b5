//! What administrators and tenants see.

use purser_tests::quota_cluster::{
    QUOTAS, QuotaCluster, Refuser, Replica, Workload, assert_refused, pod,
};
use purser_tests::{
    Output, Running, binary, create_awkward, eventually, http_get, kubectl, run, scenarios,
};
use serde_json::{Value, json};

scenarios! {
    SideBySide on Fixture:
    mistakes_are_refused_at_apply_time,
    a_warning_quota_admits_and_says_so,
    kubectl_shows_usage,
    a_tenant_sees_the_total_and_its_own_share,
    the_cli_shows_usage_and_checks_manifests,
    the_gateway_shows_usage_and_refusals,
    a_budget_that_does_nothing_says_so,
    our_own_webhooks_stay_out_of_the_rankings,
}

/// The quota `team` has three pods and refused a fourth. `trial` only warns, and is over its limit.
struct Fixture {
    gateway: Running,
    replica: Replica,
    aggregator: Running,
    cluster: QuotaCluster,
}

impl Fixture {
    async fn start() -> Self {
        let cluster = QuotaCluster::start().await;
        let kubeconfig = format!("--kubeconfig={}", cluster.plane.kubeconfig().display());
        let aggregator = Running::start(
            "stats-aggregator",
            &[&kubeconfig, "--scrape-apiserver", "--scrape-interval=1s"],
        )
        .await;
        let stats = format!("--stats-aggregator={}", aggregator.grpc_url());
        let replica = cluster.replica(&["--resource-quotas=off", &stats]).await;
        let source = format!("--quota-sync={}", replica.service.grpc_url());
        let gateway = Running::start("metrics-gateway", &[&stats, &source]).await;

        // What one tenant writes must not keep the others' namespaces and shares from being watched.
        let awkward = |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "awkward"}});
        let shares = "/apis/purser.dev/v1alpha1/namespaces/default/clusterquotashares";
        create_awkward(&cluster.client, "/api/v1/namespaces", awkward("v1", "Namespace")).await;
        create_awkward(
            &cluster.client,
            shares,
            awkward("purser.dev/v1alpha1", "ClusterQuotaShare"),
        )
        .await;
        cluster.team("team", 2, json!({"hard": {"pods": 4, "requests.cpu": "2"}})).await;
        for (namespace, name) in [("team-0", "a"), ("team-1", "b"), ("team-1", "c")] {
            cluster.create(namespace, "pods", pod(name, "500m")).await.unwrap();
        }
        cluster.create("team-0", "pods", pod("", "1")).await.unwrap_err();
        cluster.team("trial", 1, json!({"hard": {"pods": 1}, "enforcement": "Warn"})).await;
        assert!(cluster.burst(&["trial-0".into()], 2).await.is_empty());
        Self { gateway, replica, aggregator, cluster }
    }
}

async fn kubectl_shows_usage(Fixture { cluster, .. }: &Fixture) {
    expect_lines(&["team True True Deny 2 pods: 3/4, requests.cpu: 1500m/2"], async || {
        cluster.kubectl(&["get", "clusterquota"], "").await
    })
    .await;
}

async fn the_gateway_shows_usage_and_refusals(Fixture { gateway, .. }: &Fixture) {
    for (series, value) in [
        (r#"purser_cluster_quota_hard{quota="team",resource="requests.cpu"}"#, 2.0),
        (r#"purser_cluster_quota_used{quota="team",resource="requests.cpu"}"#, 1.5),
        (r#"purser_cluster_quota_reserved{quota="team",resource="pods"}"#, 0.0),
        (r#"purser_cluster_quota_ready{quota="trial",enforcement="Warn"}"#, 1.0),
        (r#"purser_cluster_quota_namespaces{quota="team"}"#, 2.0),
        (r#"purser_policy_evaluations_total{policy="clusterquota/team",engine="quota-sync"}"#, 4.0),
        (r#"purser_policy_blocked_total{policy="clusterquota/team",engine="quota-sync"}"#, 1.0),
        (r#"purser_policy_blocked_total{policy="clusterquota/trial",engine="quota-sync"}"#, 0.0),
    ] {
        eventually(series, async || match gateway.metric(series).await {
            Some(found) if found == value => Ok(()),
            _ => Err(gateway.metrics().await),
        })
        .await;
    }
    let page = http_get(&gateway.http_url("/")).await.unwrap();
    assert!(
        page.contains(r#"trial</a><div class="detail">ClusterQuota over 1 namespace, warns only"#)
            && page.contains("1500m"),
        "{page}"
    );
}

async fn our_own_webhooks_stay_out_of_the_rankings(Fixture { cluster, aggregator, .. }: &Fixture) {
    let stats = format!("--stats-aggregator={}", aggregator.grpc_url());
    // The API server's own metrics have every call of our webhook, and each refusal again.
    cluster.refuse_later(Refuser::Webhook, "kube-public").await;
    cluster.create_pod("kube-public", "").await.unwrap_err();
    let ranked = eventually("the other webhook's refusal", async || {
        let listed = run(binary("purser"), &["stats", &stats, "-o", "json"], "").await.success();
        if listed.contains("other.example.com") { Ok(listed) } else { Err(listed) }
    })
    .await;
    assert!(!ranked.contains(".purser.dev"), "{ranked}");
}

async fn a_budget_that_does_nothing_says_so(Fixture { cluster, replica, gateway, .. }: &Fixture) {
    let effective = async |quota: &str, reason: &str| {
        let path = format!("{QUOTAS}/{quota}");
        let quota = cluster.expect_value(&path, "/status/conditions/1/reason", json!(reason)).await;
        let condition = &quota["status"]["conditions"][1];
        assert_eq!(
            (&condition["type"], condition["status"] == "True"),
            (&json!("Effective"), reason == "Limiting")
        );
        condition["message"].as_str().unwrap().to_owned()
    };
    let node =
        json!({"metadata": {"name": "gpu"}, "status": {"capacity": {"nvidia.com/gpu": "8"}}});
    cluster.send("POST", "/api/v1/nodes", node).await.unwrap();
    cluster.add_quota("idle", json!({"hard": {"requests.nvidia.com/gpu": 8}})).await;
    effective("idle", "NoNamespaces").await;
    cluster
        .team(
            "typo",
            1,
            json!({"hard": {"requests.nvidia.com/gpus": 8, "count/deployments": 1, "pods": 9}}),
        )
        .await;
    let message = effective("typo", "UnknownResource").await;
    assert!(
        message.contains("no Node has nvidia.com/gpus")
            && message.contains("count/deployments.apps"),
        "{message}"
    );

    expect_lines(&["idle True False Deny 0", "typo True False Deny 1"], async || {
        cluster.kubectl(&["get", "clusterquota"], "").await
    })
    .await;
    let source = format!("--quota-sync={}", replica.service.grpc_url());
    eventually("the CLI and the page to say so", async || {
        let cli = run(binary("purser"), &["quota", &source], "").await.success();
        let (page, gauge) = (
            http_get(&gateway.http_url("/")).await.unwrap(),
            r#"purser_cluster_quota_effective{quota="typo"}"#,
        );
        let says = |text: &str| {
            ["not effective", "matches no namespace", &message].iter().all(|it| text.contains(it))
        };
        if says(&cli) && says(&page) && gateway.metric(gauge).await == Some(0.0) {
            Ok(())
        } else {
            Err((cli, page))
        }
    })
    .await;

    cluster.namespaces("idle", 1).await;
    effective("idle", "Limiting").await;
    cluster.delete("/api/v1/nodes/gpu").await;
    effective("idle", "UnknownResource").await;
}

/// Waits until the output has lines that start so, whatever the spacing.
async fn expect_lines(wanted: &[&str], output: impl AsyncFn() -> Output) {
    eventually("the output", async || {
        let output = output().await;
        let lines: Vec<_> = output
            .stdout
            .lines()
            .map(|it| Vec::from_iter(it.split_whitespace()).join(" "))
            .collect();
        let has = |wanted: &&str| lines.iter().any(|line| line.starts_with(wanted));
        if wanted.iter().all(has) { Ok(()) } else { Err(output) }
    })
    .await;
}

async fn mistakes_are_refused_at_apply_time(Fixture { cluster, .. }: &Fixture) {
    let apply = async |patch: Value| {
        let mut spec =
            json!({"namespaceSelector": {"matchLabels": {"team": "a"}}, "hard": {"pods": 1}});
        spec.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
        let quota = json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": "a"}, "spec": spec});
        cluster.send("POST", &format!("{QUOTAS}?dryRun=All"), quota).await
    };
    let expression = |it| json!({"namespaceSelector": {"matchExpressions": [it]}});
    for (mistake, words) in [
        (json!({"namespaceSelector": {}}), "allNamespaces: true"),
        (json!({"namespaceSelector": null}), "allNamespaces: true"),
        (json!({"namespaceSelector": {"matchLabel": {"team": "a"}}}), "allNamespaces: true"),
        (json!({"allNamespaces": true}), "give either"),
        (
            json!({"namespaceSelector": {"matchLabels": {"my team": "a"}}}),
            "my team: each key must be a label name",
        ),
        (json!({"namespaceSelector": {"matchLabels": {"team": "a b"}}}), "matchLabels.team"),
        (
            expression(json!({"key": "team", "operator": "Equals", "values": ["a"]})),
            "Unsupported value",
        ),
        (expression(json!({"key": "team", "operator": "In"})), "need values"),
        (expression(json!({"key": "team", "operator": "Exists", "values": ["a"]})), "take none"),
        (json!({"hard": {"memory": "8GB"}}), "hard.memory"),
        (json!({"hard": {"pods": -1}}), "hard.pods"),
        (json!({"hard": {"pods": "-1"}}), "hard.pods"),
        (json!({"hard": {"pods": 1, "request.cpu": 1}}), "request.cpu: each name must be one that"),
        (json!({"hard": {"count/*": 1}}), "that a ResourceQuota counts"),
        (json!({"hard": {}}), "spec.hard"),
        (json!({"scopes": ["BestEffort", "NotBestEffort"]}), "its opposite"),
        (
            json!({"scopes": ["NotTerminating"], "hard": {"services": 5}}),
            "services: with a scope of pods",
        ),
        (json!({"scopes": ["BestEffort"], "hard": {"cpu": 5}}), "cpu: with the scope BestEffort"),
        (
            json!({"scopes": ["VolumeAttributesClass"], "hard": {"pods": 5}}),
            "pods: with the scope VolumeAttributesClass",
        ),
        (json!({"enforcement": "Audit"}), "Unsupported value"),
    ] {
        assert_refused(apply(mistake).await, 422, words);
    }
    let names = "cpu limits.memory requests.ephemeral-storage hugepages-2Mi requests.hugepages-1Gi requests.nvidia.com/gpu \
                 requests.storage services services.nodeports configmaps count/jobs.batch \
                 gold.storageclass.storage.k8s.io/persistentvolumeclaims";
    let amounts = ["1.5Gi", "250m", "12e6", "0", ".5"].into_iter().cycle().map(Value::from);
    let hard: serde_json::Map<_, _> =
        names.split_whitespace().map(String::from).zip(amounts).collect();
    apply(json!({"hard": hard})).await.unwrap();
}

async fn a_warning_quota_admits_and_says_so(Fixture { cluster, .. }: &Fixture) {
    cluster.team("warned", 1, json!({"hard": {"pods": 1}, "enforcement": "Warn"})).await;
    let create = async || {
        cluster.kubectl(&["create", "-n", "warned-0", "-f", "-"], &pod("", "1").to_string()).await
    };
    let (within, over) = (create().await, create().await);
    assert_eq!((within.code, within.stderr.as_str()), (Some(0), ""));
    let warning = "Warning: exceeded quota: warned, requested: pods=1, used: pods=1, limited: pods=1; see `kubectl get clusterquotashare warned -n warned-0`\n";
    assert_eq!((over.code, over.stderr.as_str()), (Some(0), warning));

    // A controller shows no warnings, so its workload gets an Event.
    cluster.team("quiet", 1, json!({"hard": {"pods": 0}, "enforcement": "Warn"})).await;
    let _controllers = cluster.workload_controllers();
    cluster.start_workload(Workload::Job, "quiet-0", "nightly", 1, "1").await;
    let described =
        async || cluster.kubectl(&["events", "-n", "quiet-0", "--for=job/nightly"], "").await;
    eventually("the Event", async || {
        let events = described().await;
        let words =
            ["WouldExceedQuota", "would be refused: exceeded quota: quiet, requested: pods=1"];
        if words.iter().all(|it| events.stdout.contains(it)) { Ok(()) } else { Err(events) }
    })
    .await;
}

async fn a_tenant_sees_the_total_and_its_own_share(Fixture { cluster, .. }: &Fixture) {
    let binding = [
        "create",
        "rolebinding",
        "ada",
        "-n",
        "team-1",
        "--clusterrole=purser-quota-shares",
        "--user=ada",
    ];
    cluster.kubectl(&binding, "").await.success();
    let kubeconfig = cluster.plane.kubeconfig_as("ada", &["system:authenticated"]).unwrap();
    let get = async |what, namespace| {
        run(kubectl(&kubeconfig), &["get", what, "-n", namespace], "").await
    };
    let line = "team Deny pods: 2, requests.cpu: 1 pods: 3/4, requests.cpu: 1500m/2";
    expect_lines(&[line], async || get("clusterquotashares", "team-1").await).await;
    assert!(get("clusterquotashares", "team-0").await.failure().contains("Forbidden"));
    assert!(get("clusterquotas", "team-1").await.failure().contains("Forbidden"));
}

async fn the_cli_shows_usage_and_checks_manifests(Fixture { replica, .. }: &Fixture) {
    let source = format!("--quota-sync={}", replica.service.grpc_url());
    let purser = async |args: &[&str], stdin: &str| {
        run(binary("purser"), &[&["quota", &source], args].concat(), stdin).await
    };
    let lines = [
        "team 2 requests.cpu 1.5 2 ███",
        "team pods 2 team-1",
        "team pods 1 team-0",
        "trial 1 pods 2 1 ███",
    ];
    expect_lines(&lines, async || purser(&[], "").await).await;
    let own: Value =
        serde_json::from_str(&purser(&["-n", "team-0", "-o", "json"], "").await.success()).unwrap();
    assert_eq!(own["clusterQuotas"].as_array().unwrap().len(), 1);
    assert_eq!(
        own["clusterQuotas"][0]["resources"][0]["shares"],
        json!([{"namespace": "team-0", "used": {"text": "1", "value": 1.0}}])
    );

    let check = async |pods: &[(&str, &str, &str)]| {
        let document = |(namespace, name, cpu): &(&str, &str, &str)| {
            let mut pod = pod(name, cpu);
            pod["metadata"]["namespace"] = json!(namespace);
            format!("---\n{pod}\n")
        };
        purser(&["check", "-f", "-"], &pods.iter().map(document).collect::<String>()).await
    };
    // A pod that exists is charged only the difference, and two namespaces are charged together.
    check(&[("team-0", "a", "1")]).await.success();
    let over = check(&[("team-0", "x", "400m"), ("team-1", "y", "400m")]).await;
    assert!(over.code == Some(1) && over.stdout.contains("over by 0.3"), "{over:?}");
    assert!(
        check(&[("trial-0", "x", "1")])
            .await
            .success()
            .contains("only warns: pods would be over by 2")
    );
}

#[tokio::test]
async fn cluster_quotas_are_shown_when_resource_quotas_cannot_be_listed() {
    let cluster = QuotaCluster::start().await;
    let mut replica = cluster.replica(&[]).await;
    let service = &mut replica.service;
    cluster.team("team", 1, json!({"hard": {"pods": 4}})).await;
    let narrow = r#"[{"op": "replace", "path": "/rules/0/resources", "value": ["pods", "namespaces", "nodes", "configmaps", "leases"]}]"#;
    let patch = ["patch", "clusterrole/purser-cluster-quotas", "--type=json", "-p", narrow];
    cluster.kubectl(&patch, "").await.success();
    let ask =
        ["auth", "can-i", "list", "resourcequotas", "--as=system:serviceaccount:purser:quota-sync"];
    expect_lines(&["no"], async || cluster.kubectl(&ask, "").await).await;
    service.respawn();

    let source = format!("--quota-sync={}", service.grpc_url());
    let gateway = Running::start("metrics-gateway", &[&source]).await;
    let hard = r#"purser_cluster_quota_hard{quota="team",resource="pods"}"#;
    eventually(hard, async || gateway.metric(hard).await.ok_or("absent")).await;
    assert_eq!(gateway.metric(r#"purser_source_up{source="quota-sync"}"#).await, Some(0.0));
    let page = http_get(&gateway.http_url("/")).await.unwrap();
    assert!(page.contains("quota?name=team") && page.contains("ResourceQuotas are left out"));
    let listed = run(binary("purser"), &["quota", &source], "").await;
    assert!(listed.stdout.contains("team") && listed.code == Some(2), "{listed:?}");
}
