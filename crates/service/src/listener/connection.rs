//! An accepted socket, which the listener can close and a client cannot stall for ever.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

pub(super) type Open = Arc<Mutex<HashMap<u64, Arc<Activity>>>>;

/// How long a client may leave a response unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Activity {
    /// A request on it was let in.
    served: AtomicBool,
    /// When we last let a request in or wrote to it. Reads do not count, since a client can trickle those.
    idle_since: Mutex<Instant>,
    closed: AtomicBool,
    waker: AtomicWaker,
}

impl Activity {
    pub(crate) fn mark_served(&self) {
        self.served.store(true, Ordering::Relaxed);
        *self.idle_since.lock() = Instant::now();
    }

    pub(super) fn is_served(&self) -> bool {
        self.served.load(Ordering::Relaxed)
    }

    pub(super) fn idle_since(&self) -> Instant {
        *self.idle_since.lock()
    }

    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.waker.wake();
    }

    fn ensure_open(&self, cx: &Context<'_>) -> io::Result<()> {
        self.waker.register(cx.waker());
        if self.closed.load(Ordering::Acquire) {
            return Err(io::Error::new(
                ErrorKind::ConnectionAborted,
                "closed to make room for another",
            ));
        }
        Ok(())
    }
}

pub(crate) struct Connection {
    stream: TcpStream,
    pub(crate) activity: Arc<Activity>,
    stalled: Option<Pin<Box<Sleep>>>,
    id: u64,
    open: Open,
}

impl Connection {
    pub(super) fn new(stream: TcpStream, id: u64, open: Open) -> Self {
        let activity = Activity {
            idle_since: Instant::now().into(),
            closed: false.into(),
            served: false.into(),
            waker: AtomicWaker::new(),
        };
        let activity = Arc::new(activity);
        open.lock().insert(id, activity.clone());
        Self { stream, activity, stalled: None, id, open }
    }

    /// The first byte, which stays to be read; `None` if the client hung up.
    pub(crate) async fn peek(&self) -> io::Result<Option<u8>> {
        let mut first = [0];
        let read = std::future::poll_fn(|cx| {
            self.activity.ensure_open(cx)?;
            self.stream.poll_peek(cx, &mut ReadBuf::new(&mut first))
        });
        Ok((read.await? > 0).then_some(first[0]))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.open.lock().remove(&self.id);
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.activity.ensure_open(cx)?;
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.activity.ensure_open(cx)?;
        let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs) else {
            ready!(
                self.stalled
                    .get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT)))
                    .as_mut()
                    .poll(cx)
            );
            return Poll::Ready(Err(io::Error::new(
                ErrorKind::TimedOut,
                "the client stopped reading",
            )));
        };
        self.stalled = None;
        *self.activity.idle_since.lock() = Instant::now();
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_reading_is_given_up_on() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut connection =
            Connection::new(listener.accept().await.unwrap().0, 1, Open::default());
        let error = connection.write_all(&vec![0; 64 << 20]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}
