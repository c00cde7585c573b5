use std::fmt;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;

use crate::error::{Error, cannot};

/// Below the range that the kernel gives to outgoing connections, so that a port stays free while
/// its server restarts.
const CANDIDATES: Range<u16> = 20_000..22_000;

/// A free loopback port. A lock file keeps other purser processes from choosing it too.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Result<Self, Error> {
        let user = rustix::process::getuid().as_raw();
        let locks = std::env::temp_dir().join(format!("purser-ports-{user}"));
        std::fs::create_dir_all(&locks).map_err(cannot(format!("create {}", locks.display())))?;
        let first = rand::random_range(CANDIDATES);
        for port in (first..CANDIDATES.end).chain(CANDIDATES.start..first) {
            let path = locks.join(port.to_string());
            let lock = File::options().append(true).create(true).open(&path);
            let lock = lock.map_err(cannot(format!("open {}", path.display())))?;
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
            if lock.try_lock().is_ok() && Self::is_free(address) {
                return Ok(Self { address, _lock: lock });
            }
        }
        Err(cannot("find a free port")(std::io::ErrorKind::AddrInUse.into()))
    }

    /// Binds without listening: a child forked meanwhile holds the socket until it execs, and a
    /// listening one would keep the real server from binding.
    pub fn is_free(address: SocketAddr) -> bool {
        let socket = tokio::net::TcpSocket::new_v4();
        socket
            .and_then(|socket| socket.set_reuseaddr(true).and_then(|()| socket.bind(address)))
            .is_ok()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}
