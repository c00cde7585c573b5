//! Passes TCP on, but for a partition.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Relay {
    pub address: SocketAddr,
    /// While true, nothing passes and nothing is closed.
    pub partitioned: watch::Sender<bool>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (partitioned, state)) =
            (listener.local_addr().unwrap(), watch::channel(false));
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(connect(caller, server, state.clone()));
            }
        });
        Self { address, partitioned }
    }
}

async fn connect(
    mut caller: TcpStream,
    server: SocketAddr,
    state: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    caller.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_caller, to_caller), (from_server, to_server)) = (caller.split(), server.split());
    tokio::try_join!(
        copy(from_caller, to_server, state.clone()),
        copy(from_server, to_caller, state)
    )?;
    Ok(())
}

async fn copy(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut partitioned: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        partitioned.wait_for(|is| !is).await.map_err(io::Error::other)?;
        match read? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
