//! Who may see personal data on a page: anyone at a listener on loopback, and elsewhere whoever has
//! logged in with the right to read.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::uri::Authority;
use http::{HeaderMap, StatusCode, header};

use super::layers::{challenge, token};
use super::{Denied, Guard};
use crate::Right;
use crate::tls::Transport;

const ON_LOOPBACK: &str =
    "Open it at a listener on loopback, as localhost; in the chart, port-forward to port 9098.";

/// An extension of each request for a page.
#[derive(Clone)]
pub struct Viewer(Option<Obstacle>);

#[derive(Clone)]
enum Obstacle {
    NoWayToLogIn,
    NeedsTls,
    Denied(Arc<Denied>),
}

#[derive(Clone, Default)]
pub(crate) struct ViewerRules {
    pub(crate) is_loopback: bool,
    pub(crate) guard: Option<Arc<Guard>>,
    pub(crate) needs_tls: bool,
    /// Refuses all pages to an untrusted viewer, and not only their personal data.
    pub(crate) is_strict: bool,
}

impl Viewer {
    pub fn is_trusted(&self) -> bool {
        self.0.is_none()
    }

    /// The answer to a request for personal data, unless the viewer may have it.
    pub fn refusal(&self) -> Option<Response> {
        let forbidden = |how| {
            (StatusCode::FORBIDDEN, format!("This view needs a login{how}. {ON_LOOPBACK}\n"))
                .into_response()
        };
        Some(match self.0.as_ref()? {
            Obstacle::NoWayToLogIn => forbidden(", and this listener has none"),
            Obstacle::NeedsTls => forbidden(" over HTTPS"),
            Obstacle::Denied(denied) => challenge(denied),
        })
    }
}

pub(crate) async fn identify(
    State(rules): State<ViewerRules>,
    Extension(transport): Extension<Transport>,
    mut request: Request,
    next: Next,
) -> Response {
    let viewer = Viewer(rules.check(request.headers(), &transport).await.err());
    if let Some(refusal) = viewer.refusal().filter(|_| rules.is_strict) {
        return refusal;
    }
    request.extensions_mut().insert(viewer);
    next.run(request).await
}

impl ViewerRules {
    async fn check(&self, headers: &HeaderMap, transport: &Transport) -> Result<(), Obstacle> {
        if self.is_loopback && names_loopback(headers) {
            return Ok(());
        }
        let (guard, token) = (self.guard.as_ref().ok_or(Obstacle::NoWayToLogIn)?, token(headers));
        let admitted = match token {
            _ if self.needs_tls && !transport.tls => return Err(Obstacle::NeedsTls),
            // Looking at an open page is no failed login, and is not counted as one.
            None if transport.client.is_none() => Err(Denied::NoCredentials),
            _ => guard.admit(token.as_deref(), transport, Some(Right::Read)).await,
        };
        admitted.map(drop).map_err(|denied| Obstacle::Denied(denied.into()))
    }
}

/// Any web site can point a name of its own at 127.0.0.1, and so read what is served there.
fn names_loopback(headers: &HeaderMap) -> bool {
    let authority =
        headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    authority.is_some_and(|it| {
        let address = it.host().trim_matches(['[', ']']).parse::<IpAddr>();
        it.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
    })
}
