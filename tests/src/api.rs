use kube::Client;
use serde_json::{Value, json};

const LAST_SECOND: &str = "9999-12-31T23:59:59Z";

/// One call of the API server. A null `body` is none, and a PATCH is a merge patch.
pub async fn send(client: &Client, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
    let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
    let request = http::Request::builder().method(method).uri(path).header("content-type", media);
    client.request(request.body(body).unwrap()).await
}

/// Creates an object with `managedFields` that any user may write, and that the usual types cannot
/// hold: deeper than a JSON parser goes, with a time past the last timestamp, and not UTF-8.
pub async fn create_awkward(client: &Client, path: &str, mut object: Value) {
    let fields = (0..200).fold(json!({"f:~": {}}), |inner, _| json!({"f:a": inner}));
    object["metadata"]["managedFields"] = json!([{
        "manager": "deep", "operation": "Update", "apiVersion": object["apiVersion"],
        "time": LAST_SECOND, "fieldsType": "FieldsV1", "fieldsV1": fields,
    }]);
    let body = object.to_string().into_bytes().into_iter();
    let body = Vec::from_iter(body.map(|byte| if byte == b'~' { 0xff } else { byte }));
    let request = http::Request::post(path).header("content-type", "application/json");
    let response = client.send(request.body(body.into()).unwrap()).await.unwrap();
    let stored = response.into_body().collect_bytes().await.unwrap();
    let stored = String::from_utf8_lossy(&stored);
    assert_eq!(stored.matches("\"f:a\"").count(), 200, "{stored}");
    assert!(stored.contains(LAST_SECOND), "{stored}");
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
