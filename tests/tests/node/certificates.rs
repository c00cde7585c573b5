//! A real kubelet gets its certificates from csr-signer.

use std::fs;
use std::time::SystemTime;

use purser_tests::chart::merged;
use purser_tests::{Running, eventually};
use serde_json::json;

use crate::harness::images::TOOLBOX;
use crate::harness::pki::DAY;
use crate::harness::{FOLDER, KUBECONFIG, Node, on_a_node, signing, start_kubelet};

const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING: &str = "kubernetes.io/kubelet-serving";
const KUBELET_PKI: &str = "/var/lib/kubelet/pki";

/// Waits until the kubelet's `file` holds a certificate that `requester` was issued by `signer`.
async fn await_in_use(node: &Node, file: &str, signer: &str, requester: &str) {
    eventually(&format!("the kubelet to use a certificate from {signer}"), async || {
        let held = fs::read_to_string(format!("{KUBELET_PKI}/{file}")).unwrap_or_default();
        let selected = format!("get csr --field-selector=spec.signerName={signer}");
        let template = r#"{{range.items}}{{.spec.username}}={{with.status.certificate}}{{.|base64decode}}{{end}};{{end}}"#;
        let issued = node.kubectl(&format!("{selected} -o=go-template={template}")).await.success();
        let is_held = |(by, pem): (&str, &str)| by == requester && !pem.is_empty() && held.contains(pem);
        if issued.split(';').filter_map(|it| it.split_once('=')).any(is_held) { Ok(()) } else { Err(issued) }
    })
    .await;
}

#[test]
#[ignore = "needs root: run tests/node"]
fn the_kubelet_that_runs_the_signer_gets_both_certificates_from_it() {
    on_a_node(async |node| {
        let purser = node.install(json!({})).await;
        let logs = "logs deployment/purser-csr-signer";
        let error = purser.kubectl(logs).await.failure();
        assert!(error.contains("tls: internal error"), "{error}");
        let requests = node.list("csr").await;
        for signer in [CLIENT, SERVING] {
            assert!(requests.iter().any(|it| it["spec"]["signerName"] == signer), "{requests:?}");
        }
        assert!(requests.iter().all(|it| it["status"] == json!({})), "{requests:?}");

        let every_part =
            json!({"csrSigner": {"signerDomains": ["example.com"], "cleanRequests": true}});
        purser.upgrade(merged(signing(), every_part)).await;
        await_in_use(node, "kubelet-client-current.pem", CLIENT, "system:node:worker").await;
        await_in_use(node, "kubelet-server-current.pem", SERVING, "system:node:worker").await;
        // The API server has --kubelet-certificate-authority, so it verifies the kubelet.
        node.await_serving_kubelet().await;
        // kubectl may choose the old pod, just as that goes.
        eventually("a log", async || {
            let log = purser.kubectl(logs).await;
            if log.stdout.contains("listening") { Ok(()) } else { Err(log) }
        })
        .await;
        purser.assert_nothing_was_forbidden();
    });
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_signer_outside_the_cluster_brings_back_a_node_whose_certificate_expired() {
    on_a_node(async |node| {
        node.await_field("node worker", "/kind", "Node").await;
        node.kubelet.kill();
        let now = SystemTime::now();
        node.ca.enrol("kubelet", "system:node:worker", "system:nodes", now - DAY * 2..now - DAY);
        node.kubectl("delete csr --all").await.success();
        node.kubelet = start_kubelet();
        node.await_field("csr", "/items/0/spec/username", "installer").await;

        let _signer = Running::start(
            "csr-signer",
            &[
                &format!("--kubeconfig={KUBECONFIG}"),
                "--leader-elect=false",
                &format!("--cluster-signing-cert-file={FOLDER}/ca.crt"),
                &format!("--cluster-signing-key-file={FOLDER}/ca.key"),
                "--approve-node-clients",
            ],
        )
        .await;
        await_in_use(node, "kubelet-client-current.pem", CLIENT, "installer").await;
        node.kubectl(&format!("run proof --image={TOOLBOX}")).await.success();
        node.await_field("pod proof", "/status/phase", "Running").await;
    });
}
