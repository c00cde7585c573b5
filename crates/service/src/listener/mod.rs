//! A TCP listener with a limit on open connections.
//!
//! At the limit the idlest connection is closed, and first those that have made no request. A handshake
//! or HTTP headers may take 10 s, and a socket may stay unread for 30 s.

mod connection;

use std::net::SocketAddr;
use std::time::Duration;

use prometheus::IntCounter;
use tokio::net::TcpListener;

use self::connection::Open;
pub(crate) use self::connection::{Activity, Connection};
use crate::Error;

const MAX_CONNECTIONS: usize = 1024;
/// Connections with no request yet that are spared, or each handshake would end the one before it.
/// Past that they go first, so that strangers cannot push out the callers that are let in.
const SPARED_NEWCOMERS: usize = 64;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    socket: TcpListener,
    pub(crate) address: SocketAddr,
    open: Open,
    accepted: u64,
    closed_at_limit: IntCounter,
}

impl Listener {
    pub(crate) async fn bind(
        flag: &'static str,
        address: SocketAddr,
        closed_at_limit: IntCounter,
    ) -> Result<Self, Error> {
        let failed = |source| Error::Listen { flag, address, source };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        Ok(Self { socket, address, open: Open::default(), accepted: 0, closed_at_limit })
    }

    pub(crate) async fn accept(&mut self) -> Connection {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    // Fails only on a socket that is already dead, which the first read reports.
                    let _ = stream.set_nodelay(true);
                    self.make_room();
                    self.accepted += 1;
                    return Connection::new(stream, self.accepted, self.open.clone());
                }
                Err(error) => {
                    tracing::warn!(%error, address = %self.address, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    /// Refusing the newcomer instead would let idle connections shut everyone out.
    fn make_room(&self) {
        let mut open = self.open.lock();
        if open.len() < MAX_CONNECTIONS {
            return;
        }
        let is_flooded = open.values().filter(|it| !it.is_served()).count() >= SPARED_NEWCOMERS;
        let candidates = open.iter().filter(|(_, it)| it.is_served() != is_flooded);
        let idlest = candidates.min_by_key(|(_, it)| it.idle_since()).map(|(id, _)| *id);
        if let Some(activity) = idlest.and_then(|id| open.remove(&id)) {
            activity.close();
            self.closed_at_limit.inc();
        }
    }
}
