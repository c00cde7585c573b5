use kube::Client;
use serde_json::{Value, json};

pub const LAST_SECOND: &str = "9999-12-31T23:59:59Z";

/// One call of the API server. A null `body` is none, and a PATCH is a merge patch.
pub async fn send(client: &Client, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
    let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
    let request = http::Request::builder().method(method).uri(path).header("content-type", media);
    client.request(request.body(body).unwrap()).await
}

/// Creates an object with `managedFields` that any user may write, and that the usual types cannot
/// hold: deeper than a JSON parser goes, and with a time past the last timestamp.
pub async fn create_awkward(client: &Client, path: &str, mut object: Value) {
    let fields = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
    object["metadata"]["managedFields"] = json!([{
        "manager": "deep", "operation": "Update", "apiVersion": object["apiVersion"],
        "time": LAST_SECOND, "fieldsType": "FieldsV1", "fieldsV1": fields,
    }]);
    let request = http::Request::post(path).header("content-type", "application/json");
    let stored = client.request_text(request.body(object.to_string().into()).unwrap()).await;
    let stored = stored.unwrap();
    assert!(stored.matches("\"f:a\"").count() == 200 && stored.contains(LAST_SECOND), "{stored}");
}

/// The 34 of Kubernetes 1.34, for tests of what older servers lack.
pub async fn minor_version(client: &Client) -> u32 {
    let minor = client.apiserver_version().await.unwrap().minor;
    minor.trim_end_matches('+').parse().unwrap()
}

/// A kind that takes any fields.
pub fn crd(group: &str, version: &str, kind: &str, plural: &str, scope: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
