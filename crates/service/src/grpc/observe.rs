//! The layer that traces, counts and times each call, to the end of its response stream.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use prometheus::{HistogramVec, IntCounterVec};
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::Code;
use tracing::{Instrument, Span};

use crate::metrics::Metrics;

pub(super) struct Observer {
    /// Callers choose the path, so only these become label values.
    methods: HashSet<Arc<str>>,
    calls: IntCounterVec,
    seconds: HistogramVec,
}

impl Observer {
    pub(super) fn new(metrics: &Metrics, services: &[&str]) -> prometheus::Result<Self> {
        Ok(Self {
            methods: methods_of(services),
            calls: metrics.counters(
                "purser_grpc_requests_total",
                "gRPC calls that ended.",
                &["method", "code"],
            )?,
            seconds: metrics.timers(
                "purser_grpc_request_duration_seconds",
                "How long gRPC calls lasted.",
                &["method"],
            )?,
        })
    }
}

fn methods_of(services: &[&str]) -> HashSet<Arc<str>> {
    let files = FileDescriptorSet::decode(purser_proto::DESCRIPTORS).unwrap_or_default().file;
    let mut methods = HashSet::new();
    for (file, service) in
        files.iter().flat_map(|file| file.service.iter().map(move |service| (file, service)))
    {
        let name = format!("{}.{}", file.package(), service.name());
        if services.contains(&name.as_str()) {
            methods.extend(
                service.method.iter().map(|method| format!("{name}/{}", method.name()).into()),
            );
        }
    }
    methods
}

pub(super) async fn observe(
    State(observer): State<Arc<Observer>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path().trim_start_matches('/');
    let method = observer.methods.get(path).cloned().unwrap_or_else(|| "other".into());
    let span = tracing::debug_span!("grpc", %method);
    let mut call = Call {
        observer,
        method,
        span: span.clone(),
        started: Instant::now(),
        code: Code::Cancelled,
    };
    let response = next.run(request).instrument(span).await;
    call.note_status(response.headers());
    response.map(|body| Body::new(ObservedBody { body, call }))
}

/// Records when dropped, so that a call which its client abandons counts too.
struct Call {
    observer: Arc<Observer>,
    method: Arc<str>,
    span: Span,
    started: Instant,
    code: Code,
}

impl Call {
    fn note_status(&mut self, headers: &HeaderMap) {
        if let Some(status) = headers.get("grpc-status") {
            self.code = Code::from_bytes(status.as_bytes());
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (code, elapsed) = (format!("{:?}", self.code), self.started.elapsed());
        self.observer.calls.with_label_values(&[&*self.method, &code]).inc();
        self.observer.seconds.with_label_values(&[&*self.method]).observe(elapsed.as_secs_f64());
        tracing::debug!(parent: &self.span, code, ?elapsed, "call ended");
    }
}

struct ObservedBody {
    body: Body,
    call: Call,
}

impl http_body::Body for ObservedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(trailers) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.trailers_ref())
        {
            self.call.note_status(trailers);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
