use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use http::Uri;

/// The address of a service. Reads `https://HOST:PORT`, `http://HOST:PORT` or `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub(crate) tls: bool,
    /// The host, without an IPv6 address's brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Peer {
    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected https://HOST:PORT, http://HOST:PORT or HOST:PORT";
        let (scheme, authority) = text.split_once("://").unwrap_or(("http", text));
        let authority = authority.trim_end_matches('/');
        let (tls, usual_port) = match scheme {
            _ if authority.contains(['/', '@', '?', '#']) => return Err(EXPECTED),
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return Err(EXPECTED),
        };
        let uri: Uri = format!("http://{authority}").parse().map_err(|_| EXPECTED)?;
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(EXPECTED)?;
        let port = uri.port_u16().or((host == authority).then_some(usual_port)).ok_or(EXPECTED)?;
        Ok(Self { tls, host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tls, host, port } = self;
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        write!(formatter, "{}://{open}{host}{close}:{port}", if *tls { "https" } else { "http" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_in_their_usual_forms() {
        let read = |text: &str| text.parse::<Peer>().map(|peer| peer.to_string());
        for text in ["stats:7070", "http://stats:7070", "http://stats:7070/"] {
            assert_eq!(read(text).unwrap(), "http://stats:7070");
        }
        assert_eq!(read("https://stats").unwrap(), "https://stats:443");
        assert_eq!(read("https://[::1]:7070").unwrap(), "https://[::1]:7070");
        for text in
            ["", ":1", "ftp://stats:1", "stats:1/path", "a b", "user:secret@stats:1", "stats:99999"]
        {
            assert!(read(text).is_err(), "{text:?}");
        }
    }
}
