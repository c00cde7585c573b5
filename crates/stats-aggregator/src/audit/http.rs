//! `POST /audit`, for the API server's webhook backend and for log forwarders.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use purser_stats_core::violations::{AuditBatch, AuditReader};
use serde_json::json;
use tokio::time::timeout;

use super::AuditSink;
use crate::sources::{MAX_INPUT_BYTES, gunzip};

const TIMEOUT: Duration = Duration::from_secs(15);
const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "a request holds at most 64 MiB\n");
/// Senders retry this.
const BUSY: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "the events cannot be stored now; retry\n");

type Refusal = (StatusCode, &'static str);

impl AuditSink {
    pub(crate) fn routes(&self) -> Router {
        Router::new().route("/audit", post(receive)).with_state(self.clone())
    }
}

/// Succeeds if any event was taken, since a sender would otherwise retry or drop them all.
async fn receive(
    State(sink): State<AuditSink>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let stated = headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
    let refuse = |refusal: &Refusal| sink.refuse(1, Some(refusal.1.trim_end()));
    if stated.is_some_and(|it| it > MAX_INPUT_BYTES) {
        return Err(TOO_LARGE).inspect_err(refuse);
    }
    let turn = timeout(TIMEOUT, sink.bodies.clone().acquire_owned()).await.map_err(|_| BUSY)?;
    let (bytes, reader) = (collect(body).await.inspect_err(refuse)?, sink.reader());
    // The task keeps the turn, since it goes on if the sender hangs up.
    let reading = tokio::task::spawn_blocking(move || (read(reader, &headers, bytes), turn));
    let (batch, _turn) = reading.await.map_err(|_| BUSY)?;
    let batch = batch.inspect_err(refuse)?;
    let status = if batch.taken == 0 && batch.refused > 0 {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::OK
    };
    let answer =
        json!({"taken": batch.taken, "refused": batch.refused, "firstProblem": batch.problem});
    sink.commit(batch, None).await.map_err(|_| BUSY)?;
    Ok((status, Json(answer)).into_response())
}

async fn collect(body: Body) -> Result<Bytes, Refusal> {
    match timeout(TIMEOUT, Limited::new(body, MAX_INPUT_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(TOO_LARGE),
        _ => Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole within 15 s\n")),
    }
}

fn read(mut reader: AuditReader, headers: &HeaderMap, bytes: Bytes) -> Result<AuditBatch, Refusal> {
    let bytes = match headers.get(CONTENT_ENCODING).filter(|it| *it != "identity") {
        None => bytes,
        Some(encoding) if encoding == "gzip" => gunzip(&bytes)
            .map_err(|_| (StatusCode::BAD_REQUEST, "the body is not gzip\n"))?
            .ok_or(TOO_LARGE)?
            .into(),
        Some(_) => {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the only Content-Encoding is gzip\n",
            ));
        }
    };
    reader.read_text(&encoding_rs::UTF_8.decode(&bytes).0);
    Ok(reader.finish())
}
