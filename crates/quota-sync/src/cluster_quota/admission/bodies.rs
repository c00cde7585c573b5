//! Reads request bodies within one budget of bytes.
//!
//! The port may be open to anyone, and the webhook fails closed. Refusing new calls at the limit would
//! let a few unfinished bodies fail every create, so the body that has taken longest is dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Body;
use http::StatusCode;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::oneshot;
use tokio::time::sleep;

/// A review holds two objects, and the API server takes at most 3 MiB for each.
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_TOTAL_BYTES: usize = 4 * MAX_BODY_BYTES;
/// The API server waits no longer for any webhook.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Rejection = (StatusCode, &'static str);

const TOO_SLOW: Rejection = (StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");

pub(super) struct Bodies {
    unfinished: Mutex<Unfinished>,
    dropped: IntCounter,
}

/// The buffers are kept here and not by their readers, so that dropping one frees it at once.
#[derive(Default)]
struct Unfinished {
    /// The bodies being read, oldest first. Dropping the sender tells the reader.
    buffers: BTreeMap<u64, (Vec<u8>, oneshot::Sender<()>)>,
    begun: u64,
    bytes: usize,
}

impl Unfinished {
    fn remove(&mut self, id: u64) -> Option<Vec<u8>> {
        let (buffer, _) = self.buffers.remove(&id)?;
        self.bytes -= buffer.len();
        Some(buffer)
    }
}

/// Frees a buffer whose reader has gone.
struct Reading<'a>(&'a Bodies, u64);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.unfinished.lock().remove(self.1);
    }
}

impl Bodies {
    pub(super) fn new(dropped: IntCounter) -> Self {
        Self { unfinished: Mutex::default(), dropped }
    }

    pub(super) async fn read(&self, mut body: Body) -> Result<Vec<u8>, Rejection> {
        let (reading, dropped) = self.begin();
        let read = async {
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut off"))?;
                self.append(reading.1, &frame.into_data().unwrap_or_default())?;
            }
            self.unfinished.lock().remove(reading.1).ok_or(TOO_SLOW)
        };
        tokio::select! {
            read = read => read,
            _ = dropped => Err(TOO_SLOW),
            () = sleep(BODY_TIMEOUT) => Err(TOO_SLOW),
        }
    }

    fn begin(&self) -> (Reading<'_>, oneshot::Receiver<()>) {
        let (mut all, (sender, dropped)) = (self.unfinished.lock(), oneshot::channel());
        all.begun += 1;
        let id = all.begun;
        all.buffers.insert(id, (Vec::new(), sender));
        (Reading(self, id), dropped)
    }

    fn append(&self, id: u64, data: &[u8]) -> Result<(), Rejection> {
        let mut all = self.unfinished.lock();
        let (buffer, _) = all.buffers.get_mut(&id).ok_or(TOO_SLOW)?;
        if buffer.len() + data.len() > MAX_BODY_BYTES {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "a review may have at most 8 MiB"));
        }
        buffer.extend_from_slice(data);
        all.bytes += data.len();
        while all.bytes > MAX_TOTAL_BYTES
            && let Some((&slowest, _)) = all.buffers.iter().find(|(_, it)| !it.0.is_empty())
        {
            all.remove(slowest);
            self.dropped.inc();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{StreamExt, stream};

    use super::*;

    fn unfinished(bytes: usize) -> Body {
        Body::from_stream(
            stream::iter([Ok::<_, Infallible>(vec![0; bytes])]).chain(stream::pending()),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn the_slowest_body_makes_way_for_a_new_one() {
        let bodies = Bodies::new(IntCounter::new("dropped", "dropped").unwrap());
        let began = tokio::time::Instant::now();
        let read = async |after: u64, body| {
            sleep(Duration::from_secs(after)).await;
            (bodies.read(body).await.map(|it| it.len()), began.elapsed().as_secs())
        };
        let slow =
            futures::future::join_all((0..4).map(|after| read(after, unfinished(MAX_BODY_BYTES))));
        let (slow, new) = tokio::join!(slow, read(5, Body::from("new")));
        assert_eq!(new, (Ok(3), 5));
        assert_eq!(slow, [5, 31, 32, 33].map(|ended| (Err(TOO_SLOW), ended)));
        assert_eq!((bodies.dropped.get(), bodies.unfinished.lock().bytes), (1, 0));
        let too_large = bodies.read(unfinished(MAX_BODY_BYTES + 1)).await;
        assert_eq!(too_large.unwrap_err().0, StatusCode::PAYLOAD_TOO_LARGE);
    }
}
