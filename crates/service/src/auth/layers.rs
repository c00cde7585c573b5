//! The guard as middleware, for gRPC, for pages and for reports over HTTP.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{HeaderMap, StatusCode, header};
use tonic::{Code, Status};

use super::{Denied, Guard, Right};
use crate::RpcRules;
use crate::tls::Transport;

const MAX_TOKEN_BYTES: usize = 16 << 10;

pub(crate) async fn grpc(
    State((guard, rules)): State<(Option<Arc<Guard>>, RpcRules)>,
    Extension(transport): Extension<Transport>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Some(guard) = guard {
        let (token, right) = (token(request.headers()), rules.right(request.uri().path()));
        match guard.admit(token.as_deref(), &transport, right).await {
            Ok(caller) => _ = request.extensions_mut().insert(caller),
            Err(denied) => return Status::new(codes(&denied).0, denied.to_string()).into_http(),
        }
    }
    transport.activity.mark_served();
    next.run(request).await
}

/// The flag says whether the port has TLS, in which case no password is asked for without it.
pub(crate) async fn pages(
    State((guard, has_tls)): State<(Arc<Guard>, bool)>,
    Extension(transport): Extension<Transport>,
    request: Request,
    next: Next,
) -> Response {
    if has_tls && !transport.tls {
        return (StatusCode::FORBIDDEN, "this page is served only over HTTPS\n").into_response();
    }
    match guard.admit(token(request.headers()).as_deref(), &transport, Some(Right::Read)).await {
        Ok(_) => next.run(request).await,
        Err(denied) => challenge(&denied),
    }
}

/// Has a browser ask for a password.
pub(super) fn challenge(denied: &Denied) -> Response {
    let challenge =
        [(header::WWW_AUTHENTICATE, r#"Basic realm="purser: the password is a token""#)];
    (codes(denied).1, challenge, format!("{denied}\n")).into_response()
}

/// How the routes that take reports over HTTP are protected.
#[derive(Clone)]
pub(crate) struct ReportGuard {
    pub(crate) guard: Option<Arc<Guard>>,
    pub(crate) has_tls: bool,
    pub(crate) is_exposed: bool,
}

/// Asks of an HTTP request what gRPC asks of a report.
pub(crate) async fn reports(
    State(ReportGuard { guard, has_tls, is_exposed }): State<ReportGuard>,
    Extension(transport): Extension<Transport>,
    request: Request,
    next: Next,
) -> Response {
    let problem = match guard {
        _ if request.headers().contains_key(header::ORIGIN) => "a web page may not send reports",
        _ if is_exposed && !(has_tls && guard.is_some()) => {
            "--http-listen is not on loopback, so this needs TLS and authentication, or else --insecure"
        }
        _ if has_tls && !transport.tls => "this is served only over HTTPS",
        None => return next.run(request).await,
        Some(guard) => {
            return match guard
                .admit(token(request.headers()).as_deref(), &transport, Some(Right::Report))
                .await
            {
                Ok(_) => next.run(request).await,
                Err(denied) => (codes(&denied).1, format!("{denied}\n")).into_response(),
            };
        }
    };
    (StatusCode::FORBIDDEN, format!("{problem}\n")).into_response()
}

fn codes(denied: &Denied) -> (Code, StatusCode) {
    match denied {
        Denied::NoCredentials | Denied::InvalidToken => {
            (Code::Unauthenticated, StatusCode::UNAUTHORIZED)
        }
        Denied::Forbidden { .. } => (Code::PermissionDenied, StatusCode::FORBIDDEN),
        Denied::Unavailable => (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
    }
}

/// A bearer token, or the password that a browser sends.
pub(super) fn token(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let token = match scheme.to_ascii_lowercase().as_str() {
        _ if value.len() > MAX_TOKEN_BYTES => return None,
        "bearer" => value.trim().to_owned(),
        "basic" => {
            String::from_utf8(BASE64.decode(value.trim()).ok()?).ok()?.split_once(':')?.1.to_owned()
        }
        _ => return None,
    };
    Some(token).filter(|token| !token.is_empty())
}
