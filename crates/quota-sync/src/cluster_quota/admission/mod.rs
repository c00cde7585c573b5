//! The validating webhook, which every replica serves.

mod decide;
mod drain;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::{StatusCode, Uri};
use purser_quota_core::Kind;
use purser_quota_core::cluster_quota::{Request, Review};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::decide::Decision;
pub(super) use self::drain::ConnectionDrain;
use super::ClusterQuotas;

/// The path ends in `/quotas/NAME` or `/probe/DIGEST`.
pub(super) const QUOTA_PATH: &str = "quotas";
pub(super) const PROBE_PATH: &str = "probe";
/// A review holds two objects, and the API server takes at most 3 MiB for each.
const MAX_REVIEW_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
struct AdmissionReview<'a> {
    #[serde(borrow)]
    request: AdmissionRequest<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequest<'a> {
    uid: String,
    resource: GroupResource,
    #[serde(default)]
    namespace: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
struct GroupResource {
    #[serde(default)]
    group: String,
    resource: String,
}

pub(super) fn router(shared: Arc<ClusterQuotas>) -> Router {
    // --webhook-url may have a path of its own.
    Router::new()
        .fallback(post(review))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state(shared)
}

/// What the prober looks for in the API server's answer.
pub(super) fn probe_answer(digest: &str) -> String {
    format!("the probe {digest} has arrived")
}

async fn review(State(shared): State<Arc<ClusterQuotas>>, uri: Uri, body: Bytes) -> Response {
    // An object's `managedFields` may hold any bytes.
    let body = String::from_utf8_lossy(&body);
    let request = match serde_json::from_str::<AdmissionReview<'_>>(&body) {
        Ok(review) => review.request,
        Err(error) => {
            // The error's own text may quote a Secret.
            let at = format!("line {}, column {}", error.line(), error.column());
            return (StatusCode::BAD_REQUEST, format!("not an AdmissionReview, at {at}"))
                .into_response();
        }
    };
    let mut segments = uri.path().rsplit('/');
    let decision = match (segments.next(), segments.next()) {
        (Some(quota), Some(QUOTA_PATH)) if is_name(quota) => decide(shared, quota, &request).await,
        // A refusal is the one answer that the API server hands back to its client whole.
        (Some(digest), Some(PROBE_PATH)) => Decision::Refused(probe_answer(digest)),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    Json(response(&request.uid, decision)).into_response()
}

/// It goes into the path of a request to the API server.
fn is_name(name: &str) -> bool {
    let plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-');
    name.len() <= 63 && name.starts_with(char::is_alphanumeric) && name.bytes().all(plain)
}

async fn decide(
    shared: Arc<ClusterQuotas>,
    quota: &str,
    request: &AdmissionRequest<'_>,
) -> Decision {
    let Some(object) = request.object else { return Decision::Admitted };
    let review = Review {
        call: &request.uid,
        kind: Kind::new(&request.resource.group, &request.resource.resource),
        namespace: &request.namespace,
        object: object.get(),
        old_object: request.old_object.map(RawValue::get),
        dry_run: request.dry_run,
    };
    let evaluated = Request::new(review, jiff::Timestamp::now().as_second());
    let (quota, namespace) = (quota.to_owned(), request.namespace.clone());
    // A task of its own, so that a caller who hangs up does not stop a booking being taken back.
    let deciding =
        tokio::spawn(async move { decide::decide(&shared, &quota, &namespace, evaluated).await });
    deciding.await.unwrap_or_else(|error| Decision::Failed(error.to_string()))
}

fn response(uid: &str, decision: Decision) -> Value {
    let refusal = |code: u16, reason: &str, message: String| {
        let status =
            json!({"status": "Failure", "code": code, "reason": reason, "message": message});
        json!({"uid": uid, "allowed": false, "status": status})
    };
    let response = match decision {
        Decision::Admitted => json!({"uid": uid, "allowed": true}),
        Decision::Warned(warning) => json!({"uid": uid, "allowed": true, "warnings": [warning]}),
        Decision::Refused(message) => refusal(403, "Forbidden", message),
        Decision::Failed(message) => refusal(500, "InternalError", message),
    };
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
