//! The AdmissionReview that comes, and the one that goes back.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use k8s_openapi::api::authentication::v1::UserInfo;
use purser_quota_core::cluster_quota::{Answer, Request, Review};
use purser_quota_core::{DecodeError, Kind, Rules};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Far more than a uid, a kind or an API group has.
const MAX_FIELD_BYTES: usize = 400;
/// Far more than a scheduler's identity has.
const MAX_USER_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct AdmissionReview<'a> {
    #[serde(borrow)]
    request: AdmissionRequest<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AdmissionRequest<'a> {
    pub(super) uid: String,
    #[serde(default)]
    kind: ObjectKind,
    resource: GroupResource,
    #[serde(default)]
    pub(super) namespace: String,
    #[serde(borrow)]
    pub(super) object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    #[serde(default)]
    pub(super) dry_run: bool,
    #[serde(borrow)]
    user_info: Option<&'a RawValue>,
}

/// What a decision's stats and Events say of the request.
pub(super) struct Origin {
    pub(super) kind: ObjectKind,
    pub(super) user: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ObjectKind {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) kind: String,
}

#[derive(Deserialize)]
struct GroupResource {
    #[serde(default)]
    group: String,
    resource: String,
}

/// What is kept of a review while it is decided.
pub(super) struct Received {
    pub(super) uid: String,
    pub(super) origin: Origin,
    /// `None` if it has no object, and so adds nothing.
    pub(super) request: Option<Result<Request, DecodeError>>,
    /// Who asks, if the object is a claim that says that the scheduler made it.
    pub(super) scheduler: Option<UserInfo>,
}

pub(super) type BadRequest = (StatusCode, String);

impl<'a> AdmissionRequest<'a> {
    pub(super) fn parse(body: &'a str) -> Result<Self, BadRequest> {
        let AdmissionReview { request } = serde_json::from_str(body).map_err(|error| {
            // The error's own text may quote a Secret.
            let message = format!(
                "not an AdmissionReview, at line {}, column {}",
                error.line(),
                error.column()
            );
            (StatusCode::BAD_REQUEST, message)
        })?;
        let Self { uid, kind, .. } = &request;
        if [uid, &kind.group, &kind.version, &kind.kind].iter().any(|it| it.len() > MAX_FIELD_BYTES)
        {
            return Err((
                StatusCode::BAD_REQUEST,
                format!("the review's uid or kind has over {MAX_FIELD_BYTES} bytes"),
            ));
        }
        Ok(request)
    }
}

pub(super) fn parse(body: Vec<u8>, rules: Rules) -> Result<Received, BadRequest> {
    // An object's `managedFields` may hold any bytes.
    let body = String::from_utf8_lossy(&body);
    let AdmissionRequest { uid, kind, resource, namespace, object, old_object, dry_run, user_info } =
        AdmissionRequest::parse(&body)?;
    let request = object.map(|object| {
        let review = Review {
            call: &uid,
            kind: Kind::new(&resource.group, &resource.resource),
            namespace: &namespace,
            object: object.get(),
            old_object: old_object.map(RawValue::get),
            dry_run,
            rules,
        };
        Request::new(review, jiff::Timestamp::now().as_second())
    });
    let is_for_pod = matches!(&request, Some(Ok(it)) if it.is_claim_for_pod());
    let user = user_info.map(RawValue::get).filter(|it| is_for_pod && it.len() <= MAX_USER_BYTES);
    let scheduler = user.and_then(|it| serde_json::from_str(it).ok());
    let User { username } =
        user_info.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
    let origin = Origin { kind, user: format!("{username:.MAX_FIELD_BYTES$}") };
    Ok(Received { uid, origin, request, scheduler })
}

pub(super) fn respond(uid: &str, answer: Answer) -> Response {
    let refusal = |code: u16, reason: &str, message: String| {
        let status =
            json!({"status": "Failure", "code": code, "reason": reason, "message": message});
        json!({"uid": uid, "allowed": false, "status": status})
    };
    let response = match answer {
        Answer::Admit(warnings) => json!({"uid": uid, "allowed": true, "warnings": warnings}),
        Answer::Refuse(message) => refusal(403, "Forbidden", message),
        Answer::AlreadyExists(message) => refusal(409, "AlreadyExists", message),
        Answer::Fail(message) => refusal(500, "InternalError", message),
        Answer::Unknown(message) => {
            return (StatusCode::INTERNAL_SERVER_ERROR, message).into_response();
        }
    };
    respond_with(&response)
}

pub(super) fn respond_with(response: &Value) -> Response {
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
        .into_response()
}
