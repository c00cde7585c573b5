//! Who sees the console of an install.

use std::path::Path;

use purser_tests::chart::merged;
use purser_tests::{Process, eventually, http_get, kubectl};
use serde_json::json;

use crate::harness::{KUBECONFIG, on_a_node, signing};

#[test]
#[ignore = "needs root: run tests/node"]
fn a_port_forward_shows_who_was_refused_and_the_service_does_not() {
    on_a_node(async |node| {
        let managing = json!({"quotaSync": {"resourceQuotas": "manage"}});
        let purser = node.install(merged(signing(), managing)).await;
        node.await_serving_kubelet().await;
        node.kubectl("create namespace shop").await.success();
        node.kubectl("-n shop create quota none --hard=pods=0").await.success();
        node.await_field("quota none -n shop", "/status/used", json!({"pods": "0"})).await;
        node.kubectl("-n shop create deployment checkout --image=unused").await.success();

        let mut forward = kubectl(Path::new(KUBECONFIG));
        forward.args("-n purser port-forward deployment/purser-metrics-gateway 9098".split(' '));
        let _forward = Process::spawn(&mut forward, Path::new("/var/log/forward.log")).unwrap();
        eventually("the refusal", async || {
            let page = http_get("http://127.0.0.1:9098/violations").await?;
            if page.contains("checkout") { Ok(()) } else { Err(page) }
        })
        .await;

        let service = purser.address("metrics-gateway", "http").await;
        let refusal = http_get(&format!("http://{service}/violations")).await.unwrap_err();
        assert!(refusal.starts_with("403") && !refusal.contains("checkout"), "{refusal}");
    });
}
