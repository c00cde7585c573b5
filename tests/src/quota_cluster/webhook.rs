//! Another validating webhook for pods, on quota-sync's listener. It answers at once.

use std::fs;

use axum::routing::post;
use axum::{Json, Router};
use clap::Parser;
use k8s_openapi::ByteString;
use purser_service::tls::ServingCertificate;
use purser_service::{Service, ServiceFlags, Shutdown};
use serde_json::{Value, json};

use super::QuotaCluster;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    service: ServiceFlags<0, 0>,
}

impl QuotaCluster {
    /// Adds a webhook that admits or refuses every pod of the labelled namespaces, until the test
    /// ends.
    pub async fn add_webhook(&self, (key, value): (&str, &str), admits: bool) {
        let [certificate, private_key] = ["apiserver.crt", "apiserver.key"]
            .map(|file| fs::read_to_string(self.plane.folder().join(file)).unwrap());
        let serving = ServingCertificate::default();
        serving.replace(&certificate, &private_key).unwrap();
        let flags = Flags::parse_from(["other", "--no-cluster"]).service;
        let service = Service::bind("other", &flags, Shutdown::new()).await.unwrap();
        let listener = service.https_listener("", flags.http_listen, serving, None).await.unwrap();

        let ca = ByteString(fs::read(self.plane.ca_cert_file()).unwrap());
        let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
        let entry = json!({
            "name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}", listener.address()), "caBundle": ca},
            "namespaceSelector": {"matchLabels": {key: value}}, "rules": [rule],
        });
        let answer = async move |Json(review): Json<Value>| {
            let response = json!({"uid": review["request"]["uid"], "allowed": admits});
            Json(
                json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
            )
        };
        tokio::spawn(async move {
            listener.serve(Router::new().fallback(post(answer)), &Shutdown::new()).await
        });
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        let config = json!({"metadata": {"generateName": "other-"}, "webhooks": [entry]});
        self.send("POST", path, config).await.unwrap();
    }
}
