//! Pods whose kubelet gets their certificates speak mutual TLS, through a rotation of their CA.

use std::fs;
use std::path::Path;

use futures::future::join_all;
use purser_tests::certs::ca::Ca;
use purser_tests::certs::pods::{ca_secret, pod_signer};
use purser_tests::certs::softhsm::{PIN, SoftHsm};
use purser_tests::chart::merged;
use purser_tests::{binary, eventually, run, tool};
use serde_json::{Value, json};

use crate::harness::images::TOOLBOX;
use crate::harness::{FOLDER, KUBECONFIG, Node, on_a_node, signing};

const SIGNER: &str = "example.com/mesh";

/// Puts a program or a library in a folder, with the libraries that it needs.
async fn copy_with_libraries(file: &Path, folder: &str) {
    let copy = r#"mkdir -p "$2" && cp -L "$1" $(ldd "$1" | grep -o '/[^ ]*') "$2""#;
    run(tool("sh"), &["-c", copy, "sh", file.to_str().unwrap(), folder], "").await.success();
}

/// Returns the address of a pod that runs OpenSSL as a server.
async fn start_pod(node: &Node, name: &str, trust: Value) -> String {
    let own =
        json!({"signerName": SIGNER, "keyType": "ECDSAP256", "credentialBundlePath": "own.pem"});
    let server = json!({
        "name": "server", "image": TOOLBOX, "command": ["sh", "/node/mutual-tls.sh"],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}, {"name": "node", "mountPath": "/node"}],
    });
    let tls = json!({"name": "tls", "projected": {"sources": [{"podCertificate": own}, trust]}});
    let spec = json!({"containers": [server], "volumes": [tls, {"name": "node", "hostPath": {"path": FOLDER}}]});
    let metadata = json!({"name": name, "namespace": "mesh"});
    node.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;
    let pod = format!("pod {name} -n mesh");
    node.await_field(&pod, "/status/phase", "Running").await;
    node.get(&pod).await["status"]["podIP"].as_str().unwrap().into()
}

/// Each side checks the other against its own copy of the bundle. The server answers with the
/// certificate that it was shown.
async fn await_all_pairs(node: &Node, pods: &[(&str, String)]) {
    let calls = pods.iter().map(async |(to, address)| {
        for (from, _) in pods.iter().filter(|(from, _)| from != to) {
            let call = format!("exec -n mesh {from} -- sh /node/mutual-tls.sh {address}");
            eventually(&format!("{from} to call {to}"), async || {
                let answer = node.kubectl(&call).await;
                let is_known =
                    answer.stdout.contains("URI:spiffe://example.com/ns/mesh/sa/default");
                if is_known { Ok(()) } else { Err(answer) }
            })
            .await;
        }
    });
    join_all(calls).await;
}

/// Puts SoftHSM, the libraries that it needs and a token on the node's one volume. Returns the
/// chart's values for them, and the public half of the token's key.
async fn hsm_on_a_volume(node: &Node) -> (Value, String) {
    let (hsm, volume) = (SoftHsm::start().await, format!("{FOLDER}/volume"));
    let public_key = hsm.new_key("ca", &rcgen::PKCS_ECDSA_P256_SHA256).await;
    copy_with_libraries(&SoftHsm::module(), &volume).await;
    let copy = r#"cp -r "$1/tokens" "$2" && chmod -R a+rwX "$2""#;
    run(tool("sh"), &["-c", copy, "sh", hsm.folder.path().to_str().unwrap(), &volume], "")
        .await
        .success();
    fs::write(format!("{volume}/softhsm2.conf"), "directories.tokendir = /hsm/tokens\n").unwrap();

    node.kubectl("create namespace purser").await.success();
    node.kubectl(&format!("create secret generic pin -n purser --from-literal=pin={PIN}"))
        .await
        .success();
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let metadata = json!({"name": "hsm", "namespace": "purser"});
    node.apply(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})).await;
    let values = json!({
        "pkcs11": {"module": "libsofthsm2.so", "pinSecret": "pin", "volume": {"persistentVolumeClaim": {"claimName": "hsm"}}},
        "signerKeys": {"hsm": "pkcs11:token=purser;object=ca"},
        // SoftHSM writes to its token, as a device would not need to.
        "extraVolumeMounts": [{"name": "pkcs11", "mountPath": "/hsm"}],
        "extraEnv": [{"name": "SOFTHSM2_CONF", "value": "/hsm/softhsm2.conf"}],
    });
    (json!({"csrSigner": values}), public_key)
}

/// A Signer is ready only once its key has made a signature that fits its certificate.
async fn the_mounted_module_signs(node: &Node, public_key: &str) {
    node.apply(ca_secret("hsm", json!({"tls.crt": Ca::new("root").certify("hsm", public_key)})))
        .await;
    node.apply(pod_signer(
        "hsm",
        json!({"managedCA": null, "caSecretName": "hsm", "caKeyName": "hsm"}),
    ))
    .await;
    node.await_field("signer hsm", "/status/conditions/0/reason", "Signing").await;
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_pod_from_each_phase_of_a_rotation_speaks_mutual_tls_with_all_the_others() {
    on_a_node(async |node| {
        let off = json!({"enabled": false});
        let values = json!({
            "csrSigner": {"signerDomains": ["example.com"]},
            "quotaSync": off, "metricsGateway": off, "statsAggregator": off,
        });
        let (hsm, public_key) = hsm_on_a_volume(node).await;
        let purser = node.install(merged(merged(signing(), values), hsm)).await;
        the_mounted_module_signs(node, &public_key).await;
        copy_with_libraries(Path::new(tool("openssl").get_program()), &format!("{FOLDER}/openssl"))
            .await;
        node.kubectl("create namespace mesh").await.success();
        node.apply(pod_signer(
            "mesh",
            json!({"names": {"dns": ["{serviceAccount}.{namespace}.svc"]}}),
        ))
        .await;
        let await_phase =
            async |phase| node.await_field("signer mesh", "/status/rotation/phase", phase).await;
        await_phase("Steady").await;
        node.await_field("serviceaccount default -n mesh", "/kind", "ServiceAccount").await;

        let by_bundle = json!({"clusterTrustBundle": {"signerName": SIGNER, "labelSelector": {}, "path": "ca.pem"}});
        let items = json!([{"key": "example.com_mesh.pem", "path": "ca.pem"}]);
        let by_map = json!({"configMap": {"name": "purser-trust-bundle", "items": items}});
        let (first, second) = tokio::join!(
            start_pod(node, "first", by_bundle.clone()),
            start_pod(node, "second", by_map.clone())
        );
        let mut pods = vec![("first", first), ("second", second)];
        node.await_serving_kubelet().await;
        await_all_pairs(node, &pods).await;

        let rotate = ["csr", "rotate", "mesh", "--kubeconfig", KUBECONFIG];
        run(binary("purser"), &rotate, "").await.success();
        await_phase("Publishing").await;
        pods.push(("publishing", start_pod(node, "publishing", by_map).await));

        // In place of the hour's delay, the test sees that the bundle has reached every pod.
        for (pod, _) in &pods {
            eventually(&format!("both CAs in {pod}"), async || {
                let count =
                    node.kubectl(&format!("exec -n mesh {pod} -- grep -c BEGIN /tls/ca.pem")).await;
                if count.stdout.trim() == "2" { Ok(()) } else { Err(count) }
            })
            .await;
        }
        let no_delay = r#"{"spec":{"trustBundle":{"propagationDelay":"0s"}}}"#;
        node.kubectl(&format!("patch signer mesh --type=merge -p {no_delay}")).await.success();
        await_phase("Retiring").await;
        pods.push(("retiring", start_pod(node, "retiring", by_bundle).await));
        await_all_pairs(node, &pods).await;

        let issuer = async |pod: &str| {
            let requests = node.list("podcertificaterequests -n mesh").await;
            let request = requests.iter().find(|it| it["spec"]["podName"] == pod).unwrap();
            let chain = request["status"]["certificateChain"].as_str().unwrap();
            purser_tests::certs::x509::Certificate::first(chain.as_bytes()).issuer
        };
        assert_eq!(issuer("first").await, issuer("publishing").await);
        assert_ne!(issuer("first").await, issuer("retiring").await);
        purser.assert_nothing_was_forbidden();
    });
}
