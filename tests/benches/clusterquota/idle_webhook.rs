//! A webhook that admits everything at once, on quota-sync's listener: what any webhook costs.

use std::fs;

use axum::routing::post;
use axum::{Json, Router};
use clap::Parser;
use k8s_openapi::ByteString;
use purser_service::tls::ServingCertificate;
use purser_service::{Service, ServiceFlags, Shutdown};
use purser_tests::{ControlPlane, send};
use serde_json::{Value, json};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    service: ServiceFlags<0, 0>,
}

/// For the pods of the namespaces that have the label `team`.
pub async fn start(plane: &ControlPlane, team: &str) {
    let [certificate, key] = ["apiserver.crt", "apiserver.key"]
        .map(|file| fs::read_to_string(plane.folder().join(file)).unwrap());
    let serving = ServingCertificate::default();
    serving.replace(&certificate, &key).unwrap();
    let flags = Flags::parse_from(["idle", "--no-cluster"]).service;
    let service = Service::bind("idle", &flags, Shutdown::new()).await.unwrap();
    let listener = service.https_listener("", flags.http_listen, serving).await.unwrap();

    let ca = ByteString(fs::read(plane.ca_cert_file()).unwrap());
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
    let hook = json!({
        "name": "idle.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{}", listener.address()), "caBundle": ca},
        "namespaceSelector": {"matchLabels": {"team": team}}, "rules": [rule],
    });
    tokio::spawn(async move {
        listener.serve(Router::new().fallback(post(admit)), &Shutdown::new()).await;
    });
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let registration = json!({"metadata": {"name": "idle"}, "webhooks": [hook]});
    send(&plane.client(), "POST", path, &registration).await.unwrap();
}

async fn admit(Json(review): Json<Value>) -> Json<Value> {
    let response = json!({"uid": review["request"]["uid"], "allowed": true});
    Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}
