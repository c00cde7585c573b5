//! Default values, by Helm and by kubectl.

use std::fs;

use purser_tests::chart::SERVICES;
use purser_tests::{checkout, eventually};
use serde_json::{Value, json};

use crate::harness::{FOLDER, Release, images, on_a_node};

async fn await_every_source(purser: &Release<'_>) {
    for source in &SERVICES[..3] {
        purser.await_metric(&format!("purser_source_up{{source=\"{source}\"}}"), 1.0).await;
    }
}

/// Whether a request changes something that is not purser's own.
fn meddles(request: &Value, namespace: &str) -> bool {
    let object = &request["objectRef"];
    let reads = ["get", "list", "watch"].iter().any(|verb| request["verb"] == *verb);
    let asks = object["resource"].as_str().is_some_and(|kind| kind.ends_with("reviews"));
    !(reads || asks || object["namespace"] == namespace)
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_default_install_only_watches_and_an_uninstall_leaves_only_data() {
    on_a_node(async |node| {
        node.kubectl("create quota team --hard=pods=3,services=3").await.success();
        let purser = Release { node, name: "2nd.try", namespace: "007" }.install(json!({})).await;
        for service in SERVICES {
            let status = &purser.parts("pods", service).await[0]["status"]["containerStatuses"][0];
            assert!(status["ready"] == true && status["restartCount"] == 0, "{status:#}");
        }
        await_every_source(&purser).await;
        node.await_field("leases -l purser.dev/health -n 007", "/items/3/kind", "Lease").await;
        purser.assert_nothing_was_forbidden();
        for request in purser.requests() {
            assert!(!meddles(&request, purser.namespace), "{request:#}");
        }

        purser.uninstall().await;
        let namespaced = "all,leases,secrets,configmaps,serviceaccounts,roles,rolebindings,pvc";
        let others = "validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,clusterrolebindings";
        eventually("only the data to be left", async || {
            let names =
                purser.kubectl(&format!("get {namespaced},{others} -o name")).await.success();
            let is_ours = |name: &&str| {
                name.contains("purser") || name.contains("lease.") || name.contains("webhookconf")
            };
            match names.lines().filter(is_ours).collect::<Vec<_>>()[..] {
                ["configmap/purser-version-history", claim]
                    if claim.starts_with("persistentvolumeclaim/") =>
                {
                    Ok(())
                }
                ref left => Err(left.join(" ")),
            }
        })
        .await;
        node.kubectl("get crd signers.purser.dev").await.success();

        purser.upgrade(json!({})).await;
        await_every_source(&purser).await;
    });
}

#[test]
#[ignore = "needs root: run tests/node"]
fn the_plain_manifests_install_and_upgrade_through_an_overlay() {
    on_a_node(async |node| {
        let images: Vec<_> = (SERVICES.into_iter().chain(["purser"]))
            .map(|program| {
                let new_name = format!("{}/{program}", images::REPOSITORY);
                json!({"name": format!("localhost/purser/{program}"), "newName": new_name, "newTag": images::tag()})
            })
            .collect();
        // kustomize takes no absolute path.
        let base = format!("../..{}", checkout("deploy/kustomize").display());
        let apply = async |release: &str| {
            let in_every_pod = json!({"release": release});
            let overlay =
                json!({"resources": [base], "images": images, "commonAnnotations": in_every_pod});
            fs::write(format!("{FOLDER}/kustomization.yaml"), overlay.to_string()).unwrap();
            node.kubectl(&format!("apply -k {FOLDER}")).await.success();
            // The nightly CronJob keeps its last Job.
            eventually("the install's Job to be gone", async || {
                let mut jobs = node.list("jobs -n purser").await;
                jobs.retain(|job| job["metadata"]["ownerReferences"].is_null());
                if jobs.is_empty() { Ok(()) } else { Err(jobs) }
            })
            .await;
        };

        let purser = Release { node, name: "purser", namespace: "purser" };
        apply("first").await;
        await_every_source(&purser).await;
        let ca = node.get("secret purser-ca -n purser").await;
        apply("second").await;
        assert_eq!(node.get("secret purser-ca -n purser").await["data"], ca["data"]);
        purser.assert_nothing_was_forbidden();
    });
}
