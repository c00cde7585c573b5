//! Fetches a `/metrics` page, within limits.

use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::GzDecoder;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use purser_service::error_chain;
use tower::BoxError;

/// The size limit of a page or an export, before and after decompression. It is the Go SDK's own.
pub(crate) const MAX_INPUT_BYTES: usize = 64 << 20;
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const TOO_LARGE: &str = "the page is larger than 64 MiB";

pub(super) struct Page {
    pub(super) headers: HeaderMap,
    body: Bytes,
}

impl Page {
    /// Each fetch has a connection of its own, so that a load balancer shows all of its servers.
    pub(super) async fn fetch<B, F, E>(
        url: &str,
        send: impl FnOnce(Request<()>) -> F,
    ) -> Result<Self, String>
    where
        F: Future<Output = Result<Response<B>, E>>,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
        E: std::error::Error + 'static,
    {
        let request = Request::get(url)
            .header(ACCEPT, "text/plain;version=0.0.4")
            .header(ACCEPT_ENCODING, "gzip")
            .header(CONNECTION, "close");
        let request = request.body(()).map_err(|error| error.to_string())?;
        let fetch = async {
            let response = send(request).await.map_err(|error| error_chain(&error))?;
            let (head, body) = response.into_parts();
            if !head.status.is_success() {
                return Err(format!("/metrics answered {}", head.status));
            }
            let body = Limited::new(body, MAX_INPUT_BYTES).collect().await.map_err(|error| {
                if error.is::<LengthLimitError>() { TOO_LARGE.into() } else { error_chain(&*error) }
            })?;
            Ok(Self { headers: head.headers, body: body.to_bytes() })
        };
        let timed = tokio::time::timeout(TIMEOUT, fetch).await;
        timed.unwrap_or_else(|_| Err(format!("no answer within {TIMEOUT:?}")))
    }

    /// Decompresses, so call it off the async threads.
    pub(super) fn into_text(self) -> Result<String, String> {
        let bytes = match self.headers.get(CONTENT_ENCODING) {
            Some(encoding) if encoding == "gzip" => {
                gunzip(&self.body).map_err(|error| error.to_string())?.ok_or(TOO_LARGE)?
            }
            _ => self.body.into(),
        };
        String::from_utf8(bytes).map_err(|error| format!("the page is not text: {error}"))
    }
}

/// `None` as soon as it passes the limit.
pub(crate) fn gunzip(compressed: &[u8]) -> io::Result<Option<Vec<u8>>> {
    // The trailer states the size. It is only a hint, but spares copies and a doubled buffer.
    let stated = compressed.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    let mut bytes = Vec::with_capacity(stated.min(MAX_INPUT_BYTES) + 1);
    GzDecoder::new(compressed).take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= MAX_INPUT_BYTES).then_some(bytes))
}

#[cfg(test)]
mod tests {
    use http_body_util::Full;

    use super::*;

    async fn fetch(bytes: usize, delay: Duration) -> Result<usize, String> {
        let answer = async |_| {
            tokio::time::sleep(delay).await;
            io::Result::Ok(Response::new(Full::new(Bytes::from(vec![b'#'; bytes]))))
        };
        Ok(Page::fetch("/metrics", answer).await?.into_text()?.len())
    }

    #[tokio::test(start_paused = true)]
    async fn a_page_may_be_64_mib_and_take_ten_seconds() {
        assert_eq!(fetch(64 << 20, Duration::from_millis(9_990)).await, Ok(64 << 20));
        assert_eq!(fetch((64 << 20) + 1, Duration::ZERO).await, Err(TOO_LARGE.into()));
        assert_eq!(
            fetch(1, Duration::from_millis(10_010)).await,
            Err("no answer within 10s".into())
        );
    }
}
