//! gRPC by hand, for messages of an exact size and for calls that never end.

use std::convert::Infallible;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use prost::encoding::{encode_varint, encoded_len_varint};
use purser_tests::Running;
use tonic::Status;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

/// One connection's calls to one method.
pub struct Method {
    client: Client<HttpConnector, Body>,
    url: String,
}

impl Method {
    pub fn new(service: &Running, path: &str) -> Self {
        let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
        Self { client, url: format!("{}/{path}", service.grpc_url()) }
    }

    /// Sends `bytes`, and returns once the answer begins.
    pub async fn begin(&self, bytes: Vec<u8>, ends: bool) -> Response<Incoming> {
        let encoding = if bytes.first() == Some(&1) { "gzip" } else { "identity" };
        let sent = stream::iter([Ok(Frame::data(bytes.into()))]);
        let body = if ends { sent.boxed() } else { sent.chain(stream::pending()).boxed() };
        let request = http::Request::post(&self.url)
            .header("content-type", "application/grpc")
            .header("grpc-encoding", encoding);
        self.client.request(request.body(StreamBody::new(body)).unwrap()).await.unwrap()
    }

    pub async fn call(&self, bytes: Vec<u8>) -> Status {
        let response = self.begin(bytes, true).await;
        match refusal(&response) {
            Some(status) => status,
            None => {
                let body = response.into_body().collect().await.unwrap();
                Status::from_header_map(body.trailers().unwrap()).unwrap()
            }
        }
    }

    /// Announces one message of `length` more than `count`, and sends none of them. Returns the
    /// first answer, and then the answer to a message of one byte.
    pub async fn overbook(&self, count: usize, length: usize) -> [Status; 2] {
        let calls = (0..=count).map(|_| Box::pin(self.begin(prefix(0, length), false)));
        let (first, _, _held) = future::select_all(calls).await;
        [first, self.begin(prefix(0, 1), false).await].map(|answer| refusal(&answer).unwrap())
    }
}

pub fn refusal(response: &Response<Incoming>) -> Option<Status> {
    Status::from_header_map(response.headers())
}

pub fn prefix(compressed: u8, length: usize) -> Vec<u8> {
    [&[compressed][..], &(length as u32).to_be_bytes()].concat()
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&prefix(0, message.len()), message].concat()
}

/// `message`, grown to `length` by a field that nobody reads.
pub fn padded(mut message: Vec<u8>, length: usize) -> Vec<u8> {
    message.push(15 << 3 | 2);
    let room = (length - message.len()) as u64;
    let zeros = room - encoded_len_varint(room) as u64;
    encode_varint(zeros, &mut message);
    message.extend_from_slice(&vec![0; zeros as usize]);
    assert_eq!(message.len(), length);
    message
}
