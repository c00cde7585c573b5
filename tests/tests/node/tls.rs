//! The install's own certificates, with every door shut.

use std::fs;

use purser_tests::chart::SERVICES;
use purser_tests::{eventually, http_get, run, tool};
use serde_json::json;

use crate::harness::{FOLDER, Release, on_a_node};

/// Calls as a client that trusts only the CA that is published now, until the answer has `text`
/// `times` times.
async fn await_answer(purser: &Release<'_>, service: &str, method: &str, text: &str, times: usize) {
    let ca = purser.node.get("configmap purser-ca -n purser").await["data"]["ca.crt"].take();
    let ca_file = format!("{FOLDER}/purser-ca.crt");
    fs::write(&ca_file, ca.as_str().unwrap()).unwrap();
    let token = purser.kubectl("create token purser-reader --audience=purser").await.success();
    let args: [&str; 5] = [
        &format!("-cacert={ca_file}"),
        &format!("-authority=purser-{service}.purser.svc"),
        &format!("-H=authorization: Bearer {}", token.trim()),
        &purser.address(service, "grpc").await,
        method,
    ];
    eventually(&format!("{method} of {service}"), async || {
        let answer = run(tool("grpcurl"), &args, "").await;
        if answer.stdout.matches(text).count() == times { Ok(()) } else { Err(answer) }
    })
    .await;
}

async fn await_mutual_trust(purser: &Release<'_>) {
    const READY: &str = r#""ready": true"#;
    for service in SERVICES {
        await_answer(purser, service, "purser.status.v1.StatusService/GetStatus", READY, 1).await;
    }
    let list = "purser.gateway.v1.GatewayService/ListServices";
    await_answer(purser, "metrics-gateway", list, READY, SERVICES.len()).await;
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_new_ca_is_taken_up_without_a_restart() {
    on_a_node(async |node| {
        let purser = node.install(json!({"tls": {"only": true}, "auth": {"http": true}})).await;
        await_mutual_trust(&purser).await;
        let probe = format!("http://{}/livez", purser.address("metrics-gateway", "http").await);
        assert!(http_get(&probe).await.is_err());

        let containers = "get pods -l app.kubernetes.io/component!=tls -o=jsonpath={..containerID}";
        let published = async || node.get("configmap purser-ca -n purser").await["data"].take();
        let (running, old_ca) = (purser.kubectl(containers).await.success(), published().await);
        purser.kubectl(r#"patch secret purser-ca -p {"data":null}"#).await.success();
        purser.kubectl("create job --from=cronjob/purser-tls new-ca").await.success();
        node.await_field("job new-ca -n purser", "/status/succeeded", 1).await;
        assert_ne!(published().await, old_ca);

        await_mutual_trust(&purser).await;
        assert_eq!(purser.kubectl(containers).await.success(), running);
        purser.assert_nothing_was_forbidden();
    });
}
