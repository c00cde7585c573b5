//! Refusals, worded as the API server words them.

use axum::body::Body;
use http::{Response, StatusCode};
use prost::encoding::{bytes, int32};
use serde_json::{Value, json};

const TOO_OLD: &str = "too old resource version";

/// Flow control answers in plain text.
pub fn throttled() -> Response<Body> {
    let response = Response::builder().status(StatusCode::TOO_MANY_REQUESTS);
    let text = "Too many requests, please try again later.\n";
    response.header("retry-after", "1").body(text.into()).unwrap()
}

pub fn failed() -> Response<Body> {
    let response = Response::builder().status(StatusCode::INTERNAL_SERVER_ERROR);
    let status = status(500, "InternalError", "etcdserver: request timed out");
    response.header("content-type", "application/json").body(status.to_string().into()).unwrap()
}

/// A watch that opens, and whose first event says that it cannot be resumed.
pub fn expired(in_protobuf: bool) -> Response<Body> {
    if !in_protobuf {
        let event = json!({"type": "ERROR", "object": status(410, "Expired", TOO_OLD)});
        return Response::new(format!("{event}\n").into());
    }
    let mut status = fields([(2, b"Failure"), (3, TOO_OLD.as_bytes()), (4, b"Expired")]);
    int32::encode(6, &410, &mut status);
    let kind = fields([(1, b"v1"), (2, b"Status")]);
    let envelope = [b"k8s\0".to_vec(), fields([(1, &kind), (2, &status)])].concat();
    let event = fields([(1, b"ERROR"), (2, &fields([(1, &envelope)]))]);
    Response::new([(event.len() as u32).to_be_bytes().to_vec(), event].concat().into())
}

fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn fields<const N: usize>(fields: [(u32, &[u8]); N]) -> Vec<u8> {
    let mut message = Vec::new();
    for (number, value) in fields {
        bytes::encode(number, &value.to_vec(), &mut message);
    }
    message
}
