//! What a tenant and an administrator ask.

use purser_tests::quota_cluster::{QUOTAS, Refuser, Workload, pod, share_path};
use purser_tests::{Output, binary, eventually, kubectl, run};
use serde_json::{Value, json};

use crate::{Fixture, check, kubeconfig_flag};

/// Waits until a command's output has all of the lines, whatever the spacing.
async fn expect(code: i32, wanted: &[&str], output: impl AsyncFn() -> Output) {
    eventually(&format!("{wanted:?}"), async || {
        let output = output().await;
        let words = Vec::from_iter(
            output.stdout.split_whitespace().chain(output.stderr.split_whitespace()),
        )
        .join(" ");
        if output.code == Some(code) && wanted.iter().all(|it| words.contains(it)) {
            Ok(())
        } else {
            Err(output)
        }
    })
    .await;
}

pub async fn a_tenant_checks_by_its_shares_while_they_are_fresh(fixture: &Fixture) {
    let (cluster, tenant) = (&fixture.cluster, kubeconfig_flag(&fixture.tenant));
    fixture.tenant_namespace("mine", json!({"team": "shared"})).await;
    cluster
        .team("shared", 1, json!({"hard": {"requests.cpu": 3}, "scopes": ["NotTerminating"]}))
        .await;
    cluster.create("shared-0", "pods", pod("theirs", "2")).await.unwrap();
    cluster
        .expect_value(&share_path("mine", "shared"), "/status/used", json!({"requests.cpu": "2"}))
        .await;
    let ask = async |pod: &Value| check(&tenant, "mine", &pod.to_string()).await;
    let mut large = pod("p", "2");
    expect(0, &["It fits."], async || ask(&pod("p", "1")).await).await;
    expect(1, &["(ClusterQuota) shared requests.cpu 2 2 3 over by 1"], async || ask(&large).await)
        .await;
    large["spec"]["activeDeadlineSeconds"] = json!(60);
    ask(&large).await.success();
    expect(2, &["cannot read resourcequotas: it is forbidden"], async || {
        check(&tenant, "shared-0", &large.to_string()).await
    })
    .await;

    // KUBECONFIG alone is enough, also through kubectl.
    let plugins = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        binary("purser").get_program(),
        plugins.path().join("kubectl-purser"),
    )
    .unwrap();
    let mut plugin = std::process::Command::new(kubectl(&fixture.tenant).get_program());
    plugin.env("PATH", plugins.path()).env("KUBECONFIG", &fixture.tenant);
    let operator = json!({"apiVersion": "example.com/v1", "kind": "Monitor", "metadata": {"name": "db"}, "spec": {"instances": 3}}).to_string();
    expect(2, &["Cannot judge Monitor/db: spec.instances"], async || {
        check(&tenant, "mine", &operator).await
    })
    .await;
    let accepted = run(
        plugin,
        &["purser", "quota", "check", "-n=mine", "-f=-", "--accept-unjudged"],
        &operator,
    )
    .await;
    assert!(accepted.success().contains("Monitor/db is accepted unjudged"));

    // The leader renews a share within seconds of finding it old, so each attempt ages it anew.
    let age = async || {
        cluster
            .patch(
                &share_path("mine", "shared"),
                json!({"status": {"updatedAt": "2020-01-01T00:00:00Z"}}),
            )
            .await
            .unwrap()
    };
    expect(2, &["too stale to decide by"], async || {
        age().await;
        run(
            binary("purser"),
            &["quota", "check", &tenant, "-n=mine", "-f=-", "--accept-unjudged"],
            &pod("p", "1").to_string(),
        )
        .await
    })
    .await;
    expect(0, &["It fits."], async || ask(&pod("p", "1")).await).await;
}

pub async fn a_tenant_learns_why_its_workload_lacks_pods(fixture: &Fixture) {
    let (cluster, tenant) = (&fixture.cluster, kubeconfig_flag(&fixture.tenant));
    let why = async |workload, namespace| {
        run(binary("purser"), &["why", workload, "-n", namespace, &tenant], "").await
    };
    fixture.tenant_namespace("shop", json!({})).await;
    cluster.start_workload(Workload::Deployment, "shop", "cache", 1, "1").await;
    cluster.expect_pods("shop", "cache", 1).await;
    fixture.limit("shop", json!({"requests.cpu": "2", "pods": "10"})).await;
    cluster.start_workload(Workload::Deployment, "shop", "web", 5, "500m").await;
    let expected = "\
Name:       Deployment/web
Namespace:  shop
Pods:       2 of 5
Each pod:   requests.cpu=500m

RULE           RESULT   DETAIL
quota shop/q   FAIL     requests.cpu: 2 of 2 used, and it needs 1500m more: over by 1500m
                        To fix: free 1500m of requests.cpu, or have the limit raised to 3500m, or run 2 of its 5 pods, or make them smaller.
quota shop/q   pass     pods: 3 of 10 used, and it needs 3 more

What uses requests.cpu of quota shop/q:
USES   WORKLOAD
   1   Deployment/cache
   1   Deployment/web

It lacks pods, for the reasons above.
";
    eventually("the explanation", async || {
        Some(why("deployment/web", "shop").await)
            .filter(|it| it.stdout != expected)
            .map_or(Ok(()), Err)
    })
    .await;
    expect(0, &["Pods: 1 of 1", "It has all its pods."], async || {
        why("deploy/cache", "shop").await
    })
    .await;
    expect(2, &["there is no Deployment/wbe in the namespace shop"], async || {
        why("deployments.apps/wbe", "shop").await
    })
    .await;

    fixture.tenant_namespace("batch", json!({"team": "lab"})).await;
    cluster.team("lab", 1, json!({"hard": {"pods": 2}})).await;
    cluster.create_pod("lab-0", "theirs").await.unwrap();
    cluster.start_workload(Workload::Job, "batch", "train", 3, "1").await;
    let lines = [
        "ClusterQuota lab FAIL pods: 2 of 2 used, and it needs 2 more",
        "1 Job/train 1 other namespaces",
    ];
    expect(0, &lines, async || why("job/train", "batch").await).await;

    fixture.tenant_namespace("guarded", json!({})).await;
    cluster.refuse_later(Refuser::Webhook, "guarded").await;
    cluster.start_workload(Workload::Deployment, "guarded", "web", 1, "1").await;
    expect(0, &["Pods: 0 of 1", "other.example.com FAIL refused at"], async || {
        why("deployment/web", "guarded").await
    })
    .await;
}

pub async fn an_administrator_sees_what_deny_would_break_and_who_uses_a_quota(fixture: &Fixture) {
    let (cluster, service) = (&fixture.cluster, fixture.service_flag());
    cluster
        .team("trial", 2, json!({"hard": {"requests.cpu": 2, "pods": 50}, "enforcement": "Warn"}))
        .await;
    cluster.start_workload(Workload::Deployment, "trial-0", "web", 3, "1").await;
    let bare = json!({"metadata": {"name": "bare"}, "spec": {"containers": [{"name": "c", "image": "pause"}]}});
    cluster.create("trial-1", "pods", bare).await.unwrap();
    let purser = async |args: &[&str]| run(binary("purser"), args, "").await;
    let targets = [service.clone(), kubeconfig_flag(cluster.plane.kubeconfig())];
    for target in &targets {
        let lines = [
            "requests.cpu is over its limit by 1.",
            "trial-0 Deployment/web 3 over the limit on requests.cpu",
            "trial-1 Pod/bare 1 a container omits requests.cpu",
        ];
        expect(1, &lines, async || purser(&["impact", "clusterquota/trial", target]).await).await;
    }
    let lines = ["NOTE trial 2 requests.cpu 3 2", "requests.cpu 3 trial-0 Deployment/web 3"];
    expect(0, &lines, async || purser(&["quota", "trial", "--sort=fullness", &service]).await)
        .await;
    let full: Value = purser(&["quota", "trial", "--min-fullness=80%", "-o=json", &service])
        .await
        .success()
        .parse()
        .unwrap();
    assert_eq!(
        full["clusterQuotas"]
            .as_array()
            .map(|it| (it.len(), it[0]["resources"].as_array().unwrap().len())),
        Some((1, 1))
    );
    assert!(purser(&["quota", "trail", &service]).await.failure().contains("no quota named trail"));

    cluster
        .patch(&format!("{QUOTAS}/trial"), json!({"spec": {"hard": {"requests.cpu": 3}}}))
        .await
        .unwrap();
    let defaults = json!({"metadata": {"name": "l"}, "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1m"}}]}});
    cluster.create("trial-1", "limitranges", defaults).await.unwrap();
    let lines = ["trial-1 Pod/bare 1 over the limit on requests.cpu"];
    expect(1, &lines, async || purser(&["impact", "clusterquota/trial", &service]).await).await;

    let raise = json!({"spec": {"hard": {"requests.cpu": "3001m"}}});
    cluster.patch(&format!("{QUOTAS}/trial"), raise).await.unwrap();
    for target in &targets {
        expect(0, &["Deny is safe"], async || {
            purser(&["impact", "clusterquota/trial", target]).await
        })
        .await;
    }
}
