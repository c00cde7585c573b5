//! The layers that bound how many calls run, how much they buffer and how long they take.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body::Frame;
use prometheus::{IntCounter, IntCounterVec};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Sleep, sleep};
use tonic::{Code, Status};

use super::framing::Framing;
use crate::RpcRules;

pub(super) const API_CALLS: usize = 2048;
pub(super) const OPEN_CALLS: usize = 512;
const SMALL_MESSAGE_BYTES: u32 = 4096;
const MAX_BUFFERED_BYTES: usize = 32 << 20;
/// tonic's limit. It refuses a larger message by itself, without buffering it.
const MAX_MESSAGE_BYTES: u32 = 4 << 20;
/// The time limit of a call. For a stream, it bounds the wait for its headers only.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Limits {
    calls: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    small_messages_only: bool,
    rules: RpcRules,
    refused_calls: IntCounter,
    refused_bytes: IntCounter,
}

impl Limits {
    pub(super) fn new(calls: usize, refused: &IntCounterVec) -> Self {
        Self {
            calls: Arc::new(Semaphore::new(calls)),
            small_messages_only: false,
            rules: RpcRules::default(),
            bytes: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)),
            refused_calls: refused.with_label_values(&["grpc_calls"]),
            refused_bytes: refused.with_label_values(&["grpc_bytes"]),
        }
    }

    pub(super) fn with_rules(self, rules: RpcRules) -> Self {
        Self { rules, ..self }
    }

    pub(super) fn for_small_messages(self) -> Self {
        Self { small_messages_only: true, ..self }
    }
}

pub(super) async fn admit(State(limits): State<Limits>, request: Request, next: Next) -> Response {
    let busy = limits.rules.when_busy(request.uri().path());
    let Ok(slot) = limits.calls.clone().try_acquire_owned() else {
        limits.refused_calls.inc();
        return Status::new(busy, "too many calls are in flight; retry later").into_http();
    };
    let request = request.map(|body| {
        Body::new(MeteredBody {
            body,
            limits,
            busy,
            framing: Framing::default(),
            held: None,
            unfinished: None,
        })
    });
    // A stream keeps its slot until its body is dropped.
    next.run(request).await.map(|body| {
        Body::new(http_body_util::BodyExt::map_frame(body, move |frame| {
            let _ = &slot;
            frame
        }))
    })
}

pub(super) async fn deadline(request: Request, next: Next) -> Response {
    let response = tokio::time::timeout(DEADLINE, next.run(request)).await;
    response.unwrap_or_else(|_| {
        Status::deadline_exceeded(format!("no answer within {DEADLINE:?}")).into_http()
    })
}

/// Charges a call for the message that it is sending, from its announcement to its last byte.
struct MeteredBody {
    body: Body,
    limits: Limits,
    busy: Code,
    framing: Framing,
    held: Option<OwnedSemaphorePermit>,
    /// Runs while a message is incomplete, so that a stream cannot hold its charge for ever.
    unfinished: Option<Pin<Box<Sleep>>>,
}

impl MeteredBody {
    fn charge(&mut self, data: &[u8]) -> Result<(), Status> {
        let largest = self.framing.largest_announced(data);
        if largest > SMALL_MESSAGE_BYTES && self.limits.small_messages_only {
            return Err(Status::out_of_range(format!(
                "a message has at most {SMALL_MESSAGE_BYTES} bytes"
            )));
        }
        if largest > 0 || self.framing.message_left == 0 {
            (self.held, self.unfinished) = (None, None);
        }
        if self.held.is_none()
            && (1..=MAX_MESSAGE_BYTES as usize).contains(&self.framing.message_left)
        {
            let charge =
                self.limits.bytes.clone().try_acquire_many_owned(largest.min(MAX_MESSAGE_BYTES));
            self.held = Some(charge.map_err(|_| {
                self.limits.refused_bytes.inc();
                Status::new(self.busy, "32 MiB of requests are being received; retry later")
            })?);
            self.unfinished = Some(Box::pin(sleep(DEADLINE)));
        }
        Ok(())
    }
}

impl http_body::Body for MeteredBody {
    type Data = Bytes;
    type Error = tower::BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.unfinished.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            let late =
                Status::deadline_exceeded(format!("a message took over {DEADLINE:?} to arrive"));
            return Poll::Ready(Some(Err(late.into())));
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        Poll::Ready(frame.map(|frame| {
            let frame = frame?;
            frame.data_ref().map(|data| self.charge(data)).transpose()?;
            Ok(frame)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::middleware::{from_fn, from_fn_with_state};
    use axum::routing::get;
    use tower::ServiceExt;

    use super::*;
    use crate::metrics::Metrics;
    use crate::{Right, RpcRule};

    fn code(response: &Response) -> Option<Code> {
        Status::from_header_map(response.headers()).map(|status| status.code())
    }

    #[tokio::test]
    async fn a_call_holds_its_slot_until_its_response_is_dropped() {
        let limits = Limits::new(
            3,
            &Metrics::default().counters("refused", "Refused.", &["limit"]).unwrap(),
        )
        .with_rules(RpcRules(&[RpcRule {
            path: "/Export",
            right: Right::Report,
            when_busy: Code::Unavailable,
        }]));
        let router =
            Router::new().fallback(get("ok")).layer(from_fn_with_state(limits.clone(), admit));
        let call = || router.clone().oneshot(Request::new(Body::empty()));
        let mut open = futures::future::try_join_all((0..3).map(|_| call())).await.unwrap();
        assert!(open.iter().all(|response| code(response).is_none()));

        assert_eq!(code(&call().await.unwrap()), Some(Code::ResourceExhausted));
        assert_eq!(limits.refused_calls.get(), 1);
        let export = Request::get("/Export").body(Body::empty()).unwrap();
        assert_eq!(code(&router.clone().oneshot(export).await.unwrap()), Some(Code::Unavailable));
        open.pop();
        assert_eq!(code(&call().await.unwrap()), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_is_charged_only_while_it_arrives_and_not_for_ever() {
        use futures::{StreamExt, stream};
        use http_body_util::BodyExt;

        let limits = Limits::new(
            1,
            &Metrics::default().counters("refused", "Refused.", &["limit"]).unwrap(),
        );
        let chunks =
            [&[0u8, 0, 0, 0, 2, 7][..], &[7], &[0, 0, 0, 0, 9]].map(Ok::<_, std::io::Error>);
        let body = Body::from_stream(stream::iter(chunks).chain(stream::pending()));
        let mut body = MeteredBody {
            body,
            limits: limits.clone(),
            busy: Code::ResourceExhausted,
            framing: Framing::default(),
            held: None,
            unfinished: None,
        };
        for charged in [2, 0, 9] {
            body.frame().await.unwrap().unwrap();
            assert_eq!(MAX_BUFFERED_BYTES - limits.bytes.available_permits(), charged);
        }
        let began = tokio::time::Instant::now();
        let late = Status::from_error(body.frame().await.unwrap().unwrap_err());
        assert_eq!((late.code(), began.elapsed().as_secs()), (Code::DeadlineExceeded, 30));
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_never_answers_hits_the_deadline() {
        let router =
            Router::new().route("/", get(std::future::pending::<()>)).layer(from_fn(deadline));
        let began = tokio::time::Instant::now();
        let response = router.oneshot(Request::new(Body::empty())).await.unwrap();
        assert_eq!(
            (code(&response), began.elapsed().as_secs()),
            (Some(Code::DeadlineExceeded), 30)
        );
    }
}
