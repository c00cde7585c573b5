//! What others who reach the webhook's port can do.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use purser_tests::quota_cluster::{QuotaCluster, Replica, assert_refused, pod};
use purser_tests::{Options, Pki, binary, peak_memory_mib};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// Begins a call as a stranger would, with a body that is said to have `length` bytes.
async fn begin_call(
    cluster: &QuotaCluster,
    replica: &Replica,
    length: usize,
    body: &[u8],
) -> TlsStream<TcpStream> {
    let secrets = Api::<Secret>::namespaced(cluster.client.clone(), "purser");
    let data = secrets.get("purser-quota-webhook").await.unwrap().data.unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&data["tls.crt"].0).unwrap()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let address = replica.webhook.address();
    let stream = TcpStream::connect(address).await.unwrap();
    let connecting =
        TlsConnector::from(Arc::new(config)).connect(ServerName::from(address.ip()), stream);
    let mut stream = connecting.await.unwrap();
    let head = format!(
        "POST /review/0 HTTP/1.1\r\nhost: webhook\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    );
    // The server may hang up before it has read everything.
    let _ = stream.write_all(&[head.as_bytes(), body].concat()).await;
    let _ = stream.flush().await;
    stream
}

/// The answer to a made-up review, which is empty if there is none.
async fn forge(cluster: &QuotaCluster, replica: &Replica, call: &str, uid: &str) -> String {
    let mut object = pod("forged", "1");
    object["metadata"]["uid"] = json!(uid);
    let request = json!({"uid": call, "resource": {"resource": "pods"}, "namespace": "team-0", "object": object});
    let (body, mut answer) = (json!({"request": request}).to_string(), String::new());
    let _ = begin_call(cluster, replica, body.len(), body.as_bytes())
        .await
        .read_to_string(&mut answer)
        .await;
    answer
}

#[tokio::test]
async fn unfinished_bodies_and_huge_fields_fail_no_create() {
    let cluster = QuotaCluster::start().await;
    let replica = cluster.replica(&[]).await;
    cluster.team("team", 2, json!({"hard": {"pods": 100}})).await;
    let (most_of_a_body, mut unfinished) = (vec![b' '; 8_000_000 - 1], Vec::new());
    for number in 0..100 {
        unfinished.push(begin_call(&cluster, &replica, 8_000_000, &most_of_a_body).await);
        if number % 10 == 9 {
            cluster.create_pod("team-1", "").await.unwrap();
        }
    }
    let dropped =
        replica.service.metric(r#"purser_limit_refusals_total{limit="webhook_bodies"}"#).await;
    assert!(dropped >= Some(50.0), "{dropped:?}");
    let peak = peak_memory_mib(replica.service.process.id());
    assert!(peak < 200.0, "{peak} MiB, under a limit of 512");

    let huge = "x".repeat(1 << 20);
    assert!(forge(&cluster, &replica, &huge, "uid").await.contains("has over 400 bytes"));
    assert!(forge(&cluster, &replica, "call", &huge).await.contains("the object's uid"));
    cluster.create_pod("team-1", "").await.unwrap();
    cluster.expect_settled("team", json!({"pods": "11"})).await;
}

#[tokio::test]
async fn with_a_client_ca_only_the_api_server_is_served() {
    let pki = Pki::new();
    let _ = pki.issue("apiserver", "webhook-clients", 2100);
    let user = json!({"client-certificate": pki.clean_copy("apiserver.crt"), "client-key": pki.clean_copy("apiserver.key")});
    let users =
        json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let write = |file: &str, contents: &Value| {
        pki.write(file, &contents.to_string());
        pki.clean_copy(file)
    };
    let webhooks = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": write("webhooks.kubeconfig", &users),
    });
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ValidatingAdmissionWebhook", "configuration": webhooks}],
    });
    let flag = format!("--admission-control-config-file={}", write("admission.json", &admission));
    let cluster = QuotaCluster::start_with(
        &Options { apiserver_args: vec![flag], ..Options::default() },
        binary("purser"),
    )
    .await;
    let replica =
        cluster.replica(&[&format!("--webhook-client-ca-file={}", pki.path("ca.crt"))]).await;
    cluster.team("team", 1, json!({"hard": {"pods": 1}})).await;

    assert_eq!(forge(&cluster, &replica, "call", "uid").await, "");
    cluster.create_pod("team-0", "").await.unwrap();
    assert_refused(cluster.create_pod("team-0", "").await, 403, "exceeded quota: team");
}
