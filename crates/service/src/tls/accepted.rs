//! A connection after its handshake, and what that proved.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio_rustls::server::TlsStream;
use tonic::transport::server::Connected;

use crate::auth::Identity;
use crate::listener::{Activity, Connection};

pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HTTP2_PREFACE_BYTES: usize = 24;

/// Attached to every request of a connection.
#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) activity: Arc<Activity>,
    pub(crate) tls: bool,
    /// The identity in a verified client certificate.
    pub(crate) client: Option<Arc<Identity>>,
}

trait Stream: AsyncRead + AsyncWrite + Send {}
impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

pub(crate) struct Accepted {
    stream: Pin<Box<dyn Stream>>,
    /// Read from the stream, and not yet by its user.
    unread: Vec<u8>,
    pub(crate) transport: Transport,
}

impl Accepted {
    pub(super) fn plain(connection: Connection) -> Self {
        let transport =
            Transport { activity: connection.activity.clone(), tls: false, client: None };
        Self { stream: Box::pin(connection), unread: Vec::new(), transport }
    }

    pub(super) fn tls(stream: TlsStream<Connection>) -> Self {
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let client = certificate.and_then(|der| Identity::of_certificate(der)).map(Arc::new);
        let transport =
            Transport { activity: stream.get_ref().0.activity.clone(), tls: true, client };
        Self { stream: Box::pin(stream), unread: Vec::new(), transport }
    }

    /// hyper would wait for it with no limit, and hold up every drain meanwhile.
    pub(crate) async fn await_http2_preface(mut self) -> io::Result<Self> {
        self.unread = vec![0; HTTP2_PREFACE_BYTES];
        tokio::time::timeout(HANDSHAKE_TIMEOUT, self.stream.read_exact(&mut self.unread)).await??;
        Ok(self)
    }
}

impl Connected for Accepted {
    type ConnectInfo = Transport;

    fn connect_info(&self) -> Transport {
        self.transport.clone()
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return self.stream.as_mut().poll_read(cx, buf);
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(self.unread.drain(..length).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(cx)
    }
}
