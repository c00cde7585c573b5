//! Reaches an API server directly or through a proxy, by kubectl's rules.

use std::fmt;
use std::net::IpAddr;

use http::Uri;
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::ClientConfig;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};

pub(super) trait Stream: Read + Write + Connection + Send + Unpin {}
impl<S: Read + Write + Connection + Send + Unpin> Stream for S {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        (**self).connected()
    }
}

pub(super) type Connector = BoxCloneSyncService<Uri, Box<dyn Stream>, BoxError>;

/// Shows its address without the password.
#[derive(Clone)]
pub(super) struct Proxy(Intercept);

impl Proxy {
    /// A kubeconfig's `proxy-url` always applies. The environment's proxy applies unless the server
    /// is on loopback or in `NO_PROXY`.
    pub(super) fn choose(
        server: &Uri,
        proxy_url: Option<String>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let set = |name: &str| variable(name).filter(|it| !it.is_empty());
        let either_case = |name: &str| set(name).or_else(|| set(&name.to_lowercase()));
        let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let (origin, url, exceptions) = match (proxy_url, either_case(name)) {
            (Some(url), _) => ("proxy-url", url, String::new()),
            (None, Some(url)) if !is_loopback(server) => {
                (name, url, exceptions(&either_case("NO_PROXY").unwrap_or_default(), server))
            }
            _ => return Ok(None),
        };
        // A password ends at the last @, where the matcher would take the first.
        let url = url.trim().replacen('@', "%40", url.matches('@').count().saturating_sub(1));
        let unless = |exceptions: &str| {
            Matcher::builder().all(&url).no(exceptions).build().intercept(server)
        };
        if unless("")
            .is_none_or(|it| it.uri().scheme_str().is_some_and(|it| it.starts_with("socks4")))
        {
            return Err(format!("{origin} must be an http://, https:// or socks5:// URL"));
        }
        Ok(unless(&exceptions).filter(|_| exceptions != "*").map(Self))
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.uri().to_string().trim_end_matches('/'))
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

/// Go also takes `*.example.com` and `example.com:6443`, which the matcher does not.
fn exceptions(no_proxy: &str, server: &Uri) -> String {
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let entries =
        no_proxy.split(',').map(|it| it.trim().trim_end_matches(&port).trim_matches(['[', ']']));
    let entries = Vec::from_iter(entries.map(|it| it.strip_prefix("*.").unwrap_or(it)));
    if entries.contains(&"*") { "*".into() } else { entries.join(",") }
}

/// Opens the connections over which TLS to the API server then runs. An `https://` proxy is checked
/// with the same `tls` as the server, as kubectl does.
pub(super) fn connector(proxy: Option<&Proxy>, tls: &ClientConfig) -> Connector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(Proxy(proxy)) = proxy else { return boxed(tcp) };
    let address = proxy.uri().clone();
    if address.scheme_str().is_some_and(|it| it.starts_with("socks")) {
        let with_login = |socks: SocksV5<_>, (user, password): (&str, &str)| {
            socks.with_auth(user.into(), password.into())
        };
        return boxed(proxy.raw_auth().into_iter().fold(SocksV5::new(address, tcp), with_login));
    }
    let tunnel = Tunnel::new(address, HttpsConnector::from((tcp, tls.clone())));
    boxed(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth))
}

fn boxed<C>(connector: C) -> Connector
where
    C: Service<Uri, Response: Stream + 'static, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    let boxed = connector.map_response(|it| Box::new(it) as Box<dyn Stream>);
    Connector::new(boxed.map_err(|error: C::Error| -> BoxError { error.into() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(
        server: &str,
        proxy_url: Option<&str>,
        environment: &[(&str, &str)],
    ) -> Result<String, String> {
        let variable =
            |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let proxy = Proxy::choose(&server.parse().unwrap(), proxy_url.map(String::from), variable)?;
        Ok(proxy.map(|it| it.to_string()).unwrap_or_default())
    }

    #[test]
    fn the_environments_proxy_spares_loopback_and_no_proxy() {
        for (server, no_proxy, is_proxied) in [
            ("https://api.example.com:6443", "", true),
            ("https://127.0.0.9:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost", "", false),
            ("https://api.example.com:6443", "a, example.com,", false),
            ("https://api.example.com:6443", "*.example.com", false),
            ("https://api.example.com:6443", "api.example.com:6443", false),
            ("https://api.example.com:6443", "api.example.com:443,ample.com", true),
            ("https://10.1.2.3", "10.0.0.0/8", false),
            ("https://10.1.2.3", "*", false),
            ("http://api.example.com", "", false),
        ] {
            let environment = [
                ("HTTPS_PROXY", ""),
                ("https_proxy", " me:se@cret@proxy:3128 "),
                ("NO_PROXY", no_proxy),
            ];
            let expected = if is_proxied { "http://proxy:3128" } else { "" };
            assert_eq!(
                chosen(server, None, &environment).unwrap(),
                expected,
                "{server} {no_proxy}"
            );
        }
    }

    #[test]
    fn a_proxy_url_always_applies_and_a_bad_one_is_not_quoted() {
        let (server, environment) = ("https://127.0.0.1", [("NO_PROXY", "*")]);
        assert_eq!(
            chosen(server, Some("socks5://a:1080"), &environment).unwrap(),
            "socks5://a:1080"
        );
        let error = chosen(server, Some("ftp://me:secret@a"), &environment).unwrap_err();
        assert_eq!(error, "proxy-url must be an http://, https:// or socks5:// URL");
    }
}
