//! OTLP's `MetricsService`.
//!
//! It is not a generated server, which would buffer and decompress a message before anything could
//! weigh it. Exports are far larger than our other messages, so they have a budget of their own.
//!
//! Only `service.name`, `service.namespace` and `service.instance.id` identify a process, so a
//! collector may add other attributes. Replicas that look alike differ by their start time, which a
//! cumulative point must have. A malformed point is rejected as a partial success.

mod decode;
mod wire;

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prometheus::IntCounterVec;
use prost::Message;
use purser_proto::otlp::metrics_service_server::SERVICE_NAME;
use purser_proto::otlp::{ExportMetricsPartialSuccess, ExportMetricsServiceResponse};
use purser_service::metrics::Metrics;
use purser_stats_core::Collector;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic::body::Body;

use crate::sources::{MAX_INPUT_BYTES, SourceSink, gunzip};

const MAX_BUFFERED_BYTES: usize = 2 * MAX_INPUT_BYTES;
/// Each may decompress to the limit. The rest wait their turn.
const MAX_DECODES: usize = 2;
const PREFIX_BYTES: usize = 5;

#[derive(Clone)]
pub(crate) struct OtlpApi {
    sink: SourceSink,
    buffered_bytes: Arc<Semaphore>,
    decodes: Arc<Semaphore>,
    exports: IntCounterVec,
}

struct Received {
    /// The gRPC message, with its length prefix.
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("an export holds at most 64 MiB, compressed or not")]
    TooLarge,
    #[error("{0}")]
    Invalid(&'static str),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("128 MiB of exports are being received; retry later")]
    Overloaded,
    #[error("{0}")]
    Failed(String),
}

impl OtlpApi {
    pub(crate) fn new(sink: SourceSink, metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            sink,
            buffered_bytes: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)),
            decodes: Arc::new(Semaphore::new(MAX_DECODES)),
            exports: metrics.counters(
                "purser_stats_otlp_exports_total",
                "OTLP exports, by outcome.",
                &["outcome"],
            )?,
        })
    }

    async fn export(
        &self,
        request: Request<Body>,
    ) -> Result<ExportMetricsServiceResponse, Refusal> {
        if !request.uri().path().ends_with("/Export") {
            return Err(Refusal::Unsupported("this service has only Export"));
        }
        let encoding = request.headers().get("grpc-encoding");
        if encoding.is_some_and(|encoding| encoding != "gzip" && encoding != "identity") {
            return Err(Refusal::Unsupported("only gzip is supported"));
        }
        let received = self.receive(request.into_body()).await?;
        // It moves with the work, which goes on even if the caller leaves.
        let turn = self.decodes.clone().acquire_owned().await;
        let cluster = self.sink.cluster().clone();
        let collect = move |collector: &mut Collector<'_>| {
            received.collect(&cluster, collector).map(|is_ours| (is_ours, turn))
        };
        let committed = self.sink.commit(collect).await;
        let ((is_ours, _), rejections) =
            committed.map_err(|error| Refusal::Failed(error.to_string()))??;
        if is_ours {
            self.sink.note_push().await;
        }
        let partial_success = (rejections.points > 0).then_some(ExportMetricsPartialSuccess {
            rejected_data_points: rejections.points as i64,
            error_message: rejections.first,
        });
        Ok(ExportMetricsServiceResponse { partial_success })
    }

    /// Weighs the message by its prefix, before the rest is read.
    async fn receive(&self, mut body: Body) -> Result<Received, Refusal> {
        let (mut bytes, mut room) = (Vec::new(), None::<OwnedSemaphorePermit>);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|status| Refusal::Failed(status.message().into()))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if let (None, Some([_, length @ ..])) = (&room, bytes.first_chunk::<PREFIX_BYTES>()) {
                let length = u32::from_be_bytes(*length);
                if length as usize > MAX_INPUT_BYTES {
                    return Err(Refusal::TooLarge);
                }
                let permit = self.buffered_bytes.clone().try_acquire_many_owned(length);
                room = Some(permit.map_err(|_| Refusal::Overloaded)?);
                bytes.reserve_exact((PREFIX_BYTES + length as usize).saturating_sub(bytes.len()));
            }
            if room.as_ref().is_some_and(|room| bytes.len() > PREFIX_BYTES + room.num_permits()) {
                break;
            }
        }
        let room = room.filter(|room| bytes.len() == PREFIX_BYTES + room.num_permits());
        Ok(Received { bytes, _room: room.ok_or(Refusal::Invalid("expected exactly one message"))? })
    }
}

impl Received {
    fn collect(self, cluster: &str, collector: &mut Collector<'_>) -> Result<bool, Refusal> {
        let (prefix, mut message) = self.bytes.split_at(PREFIX_BYTES);
        let decompressed;
        if prefix[0] != 0 {
            let outcome = gunzip(message).map_err(|_| Refusal::Invalid("the gzip is damaged"))?;
            decompressed = outcome.ok_or(Refusal::TooLarge)?;
            message = &decompressed;
        }
        decode::collect(message, cluster, collector)
            .map_err(|_| Refusal::Invalid("the message is not valid OTLP"))
    }
}

impl Refusal {
    /// Exporters retry UNAVAILABLE, and drop what gets RESOURCE_EXHAUSTED.
    fn into_status(self) -> (&'static str, Status) {
        let message = self.to_string();
        match self {
            Self::TooLarge => ("too_large", Status::resource_exhausted(message)),
            Self::Invalid(_) => ("invalid", Status::invalid_argument(message)),
            Self::Unsupported(_) => ("invalid", Status::unimplemented(message)),
            Self::Overloaded => ("overloaded", Status::unavailable(message)),
            Self::Failed(_) => ("failed", Status::unavailable(message)),
        }
    }
}

impl tonic::server::NamedService for OtlpApi {
    const NAME: &'static str = SERVICE_NAME;
}

impl tower::Service<Request<Body>> for OtlpApi {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let api = self.clone();
        async move {
            let (outcome, mut response) =
                match api.export(request).await.map_err(Refusal::into_status) {
                    Ok(reply) => ("stored", success(&reply)),
                    Err((outcome, status)) => (outcome, status.into_http()),
                };
            api.exports.with_label_values(&[outcome]).inc();
            let gzip = http::HeaderValue::from_static("gzip");
            response.headers_mut().insert("grpc-accept-encoding", gzip);
            Ok(response)
        }
        .boxed()
    }
}

fn success(reply: &impl Message) -> Response<Body> {
    let length = (reply.encoded_len() as u32).to_be_bytes();
    let message = Bytes::from([&[0][..], &length, &reply.encode_to_vec()].concat());
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, 0.into())]);
    let frames = [Frame::data(message), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let mut response = Response::new(Body::new(StreamBody::new(futures::stream::iter(frames))));
    response.headers_mut().insert(http::header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    response
}
