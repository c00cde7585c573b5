//! The address of another purser service.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tonic::transport::{Channel, Endpoint};

/// Reads `http://HOST:PORT` or `HOST:PORT`.
#[derive(Clone, Debug)]
pub struct Peer(Box<Endpoint>);

impl Peer {
    /// Connects at first use and again after each failure, so the peer need not be up.
    pub fn channel(&self) -> Channel {
        self.0.connect_lazy()
    }
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected http://HOST:PORT or HOST:PORT";
        let authority = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
        if authority.is_empty() || authority.contains(['/', '@']) {
            return Err(EXPECTED);
        }
        let endpoint = Endpoint::from_shared(format!("http://{authority}"))
            .map_err(|_| EXPECTED)?
            .connect_timeout(Duration::from_secs(3))
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_timeout(Duration::from_secs(10));
        Ok(Self(Box::new(endpoint)))
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.uri().to_string().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_is_optional() {
        for text in ["stats:7070", "http://stats:7070", "http://stats:7070/"] {
            assert_eq!(text.parse::<Peer>().unwrap().to_string(), "http://stats:7070");
        }
        for text in ["", "ftp://stats:7070", "stats:7070/path", "a b", "user:secret@stats:7070"] {
            assert!(text.parse::<Peer>().is_err(), "{text:?}");
        }
    }
}
