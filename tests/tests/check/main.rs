//! `purser quota check`, `why` and `impact`, against the stock controllers.

mod cases;
mod differential;
mod generator;
mod people;

use std::path::{Path, PathBuf};

use purser_tests::quota_cluster::{QuotaCluster, Replica, path};
use purser_tests::{Output, Process, binary, controller_manager, crd, eventually, run};
use serde_json::{Value, json};

use self::cases::*;
use self::differential::*;
use self::people::*;

purser_tests::scenarios! {
    SideBySide on Fixture:
    each_recorded_manifest_gets_its_exit_code_from_the_service_and_from_the_command,
    no_generated_manifest_that_fits_is_refused,
    a_tenant_checks_by_its_shares_while_they_are_fresh,
    a_tenant_learns_why_its_workload_lacks_pods,
    an_administrator_sees_what_deny_would_break_and_who_uses_a_quota,
}

const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,horizontalpodautoscaling,resourcequota,clusterrole-aggregation";

/// Three Nodes, of which two are in the pool `a`. Pods become ready, and nothing runs.
struct Fixture {
    _controllers: Process,
    replica: Replica,
    /// Of a user who has the role `view` in the namespaces that [`Self::tenant_namespace`] makes.
    tenant: PathBuf,
    cluster: QuotaCluster,
}

impl Fixture {
    async fn start() -> Self {
        let cluster = QuotaCluster::start().await;
        for (group, version, kind) in
            [("argoproj.io", "v1alpha1", "Rollout"), ("example.com", "v1", "Monitor")]
        {
            cluster
                .apply(
                    "default",
                    &crd(group, version, kind, &format!("{}s", kind.to_lowercase()), "Namespaced")
                        .to_string(),
                )
                .await;
        }
        for (name, pool) in [("one", "a"), ("two", "a"), ("three", "b")] {
            cluster
                .send(
                    "POST",
                    "/api/v1/nodes",
                    json!({"metadata": {"name": name, "labels": {"pool": pool}}}),
                )
                .await
                .unwrap();
            cluster
                .patch(&format!("/api/v1/nodes/{name}"), json!({"spec": {"taints": null}}))
                .await
                .unwrap();
        }
        let _controllers = controller_manager(
            &cluster.plane,
            CONTROLLERS,
            // The stock controller can leave a usage too high until it counts again, by default for 5 minutes.
            &["--horizontal-pod-autoscaler-sync-period=2s", "--resource-quota-sync-period=15s"],
        );
        tokio::spawn(purser_dev_cluster::mark_pods_running(cluster.client.clone(), None));
        let tenant = cluster.plane.kubeconfig_as("ada", &["system:authenticated"]).unwrap();
        Self { _controllers, replica: cluster.replica(&[]).await, tenant, cluster }
    }

    async fn tenant_namespace(&self, name: &str, labels: Value) {
        self.cluster.namespace(name, labels).await;
        let binding = json!({"metadata": {"name": "ada"}, "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "ada"}]});
        let bindings = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{name}/rolebindings");
        self.cluster.send("POST", &bindings, binding).await.unwrap();
        for (group, resource) in [("", "pods"), ("purser.dev", "clusterquotashares")] {
            let attributes =
                json!({"verb": "list", "group": group, "resource": resource, "namespace": name});
            let review = json!({"spec": {"user": "ada", "resourceAttributes": attributes}});
            eventually("the tenant's rights", async || {
                let answer = self
                    .cluster
                    .send(
                        "POST",
                        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                        review.clone(),
                    )
                    .await
                    .unwrap();
                if answer["status"]["allowed"] == true { Ok(()) } else { Err(answer) }
            })
            .await;
        }
    }

    /// Adds the ResourceQuota `q`, and waits until it is counted.
    async fn limit(&self, namespace: &str, hard: Value) {
        let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": hard}});
        self.cluster.create(namespace, "resourcequotas", quota).await.unwrap();
        eventually("the quota's status", async || {
            let quota = self.cluster.get(&path(namespace, "resourcequotas/q")).await.unwrap();
            let [hard, used] = [&quota["spec"]["hard"], &quota["status"]["used"]]
                .map(|it| it.as_object().map(|it| it.len()));
            if hard == used { Ok(()) } else { Err(quota) }
        })
        .await;
    }

    fn service_flag(&self) -> String {
        format!("--quota-sync={}", self.replica.service.grpc_url())
    }
}

fn kubeconfig_flag(kubeconfig: &Path) -> String {
    format!("--kubeconfig={}", kubeconfig.display())
}

async fn check(target: &str, namespace: &str, manifest: &str) -> Output {
    run(binary("purser"), &["quota", "check", target, "-n", namespace, "-f", "-"], manifest).await
}
