//! Calls Vault, with a token from a file or from its Kubernetes auth method.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use purser_service::error_chain;
use purser_transport::files::{FileError, Reloading, TextFile};
use purser_transport::{pem, tls_provider};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::RemoteKeyFlags;
use super::location::is_plain_path;
use crate::Error;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A token that is refused sooner lacks a right, and a new one would too.
const SHORTEST_SESSION: Duration = Duration::from_secs(5);
const LONGEST_SESSION: Duration = Duration::from_hours(24);

type Http = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(super) struct VaultClient {
    address: String,
    http: Reloading<Http>,
    /// Vault's token, or with `login` the ServiceAccount's.
    credential: Reloading<String>,
    login: Option<Login>,
}

struct Login {
    path: String,
    role: String,
    session: Mutex<Option<Session>>,
}

struct Session {
    token: String,
    began: Instant,
    renew_after: Duration,
}

impl VaultClient {
    pub(super) fn open(flags: &RemoteKeyFlags) -> Result<Option<Self>, Error> {
        let Some(address) = &flags.vault_address else { return Ok(None) };
        check_address(address).map_err(|why| Error::Flags(format!("--vault-address {why}")))?;
        let mount = flags.vault_kubernetes_mount.trim_matches('/');
        if !is_plain_path(mount) {
            return Err(Error::Flags("--vault-kubernetes-mount is not a path".into()));
        }
        let login = flags.vault_kubernetes_role.clone().map(|role| Login {
            path: format!("auth/{mount}/login"),
            role,
            session: Mutex::default(),
        });
        let file = flags.vault_token_file.as_ref().unwrap_or(&flags.vault_kubernetes_token_file);
        Ok(Some(Self {
            address: address.trim_end_matches('/').into(),
            http: Reloading::open(Vec::from_iter(flags.vault_ca_file.clone()), http_client)?,
            credential: Reloading::open(vec![file.clone()], |files| token_in(&files[0]))?,
            login,
        }))
    }

    /// A POST if there is a body, and otherwise a GET.
    pub(super) async fn call(&self, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let call = async {
            let token = self.token().await?;
            let (status, answer) = self.send(path, Some(&token), body).await?;
            if let (StatusCode::FORBIDDEN, Some(login)) = (status, &self.login) {
                let mut session = login.session.lock().await;
                session.take_if(|it| it.token == token && it.began.elapsed() > SHORTEST_SESSION);
            }
            accepted(path, status, answer, &token)
        };
        let silence = |_| format!("Vault gave no answer within {CALL_TIMEOUT:?}");
        timeout(CALL_TIMEOUT, call).await.map_err(silence)?
    }

    async fn token(&self) -> Result<String, String> {
        let credential = self.credential.get();
        let Some(Login { path, role, session }) = &self.login else { return Ok(credential) };
        let mut session = session.lock().await;
        if let Some(current) = session.as_ref().filter(|it| it.began.elapsed() < it.renew_after) {
            return Ok(current.token.clone());
        }
        let (began, body) = (Instant::now(), json!({"role": role, "jwt": credential}));
        let (status, answer) = self.send(path, None, Some(&body)).await?;
        let auth = &accepted(path, status, answer, &credential)?["auth"];
        let token = auth["client_token"].as_str().ok_or("Vault's login gave no token")?;
        let lease = auth["lease_duration"].as_u64().filter(|&seconds| seconds > 0);
        let renew_after = lease.map_or(LONGEST_SESSION, |it| Duration::from_secs(it) / 2);
        Ok(session.insert(Session { token: token.into(), began, renew_after }).token.clone())
    }

    async fn send(
        &self,
        path: &str,
        token: Option<&str>,
        body: Option<&Value>,
    ) -> Result<(StatusCode, Value), String> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request =
            Request::builder().method(method).uri(format!("{}/v1/{path}", self.address));
        if let Some(token) = token {
            let mut header = HeaderValue::try_from(token).map_err(|_| "the token is not text")?;
            header.set_sensitive(true);
            request = request.header("x-vault-token", header);
        }
        let body = Full::from(body.map(Value::to_string).unwrap_or_default());
        let request = request.body(body).map_err(|error| error.to_string())?;
        let unreachable = |error| format!("cannot reach Vault: {}", error_chain(&error));
        let (head, body) =
            self.http.get().request(request).await.map_err(unreachable)?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        let body = body.map_err(|error| format!("cannot read Vault's answer: {error}"))?;
        Ok((head.status, serde_json::from_slice(&body.to_bytes()).unwrap_or_default()))
    }
}

/// `secret` was sent, and is cut from whatever comes back.
fn accepted(path: &str, status: StatusCode, answer: Value, secret: &str) -> Result<Value, String> {
    if status.is_success() {
        return Ok(answer);
    }
    let cause = answer["errors"][0].as_str().unwrap_or("no reason given").replace(secret, "...");
    let cause = Vec::from_iter(cause.split_whitespace()).join(" ");
    Err(format!("Vault answered {status} at {path}: {cause:.200}"))
}

fn check_address(address: &str) -> Result<(), &'static str> {
    let uri = address.parse::<Uri>().ok().filter(|_| !address.contains(['@', '?', '#']));
    let is_loopback = |host: &str| {
        let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    };
    match uri.as_ref().and_then(|uri| uri.scheme_str().zip(uri.host())) {
        Some(("https", _)) => Ok(()),
        Some(("http", host)) if is_loopback(host) => Ok(()),
        Some(("http", _)) => Err("would send the token in the clear; use https://"),
        _ => Err("must be a URL such as https://vault.example.com:8200"),
    }
}

fn token_in(file: &TextFile) -> Result<String, FileError> {
    let token = file.text.trim();
    let is_one_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    is_one_word
        .then(|| token.into())
        .ok_or_else(|| file.error("must hold one token and nothing else"))
}

/// Trusts the CAs of the one file, or with none the system's.
fn http_client(files: &[TextFile]) -> Result<Http, FileError> {
    let mut roots = RootCertStore::empty();
    match files.first() {
        Some(file) => roots = pem::roots_in(file)?,
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    let tls = ClientConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| TextFile::from_text(Path::new("TLS"), String::new()).error(error))?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    Ok(Client::builder(TokioExecutor::new()).build(connector.enable_http1().wrap_connector(tcp)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_in_the_clear_only_to_loopback() {
        let is_allowed = |address| check_address(address).is_ok();
        assert!(
            ["https://v.example", "http://[::1]:1", "http://localhost/"]
                .into_iter()
                .all(is_allowed)
        );
        assert!(
            !["http://v.example", "v.example:1", "https://a:b@v.example"]
                .into_iter()
                .any(is_allowed)
        );
    }

    #[test]
    fn an_error_that_repeats_the_token_loses_it() {
        let answer = json!({"errors": ["bad token\n\t* s3cret"]});
        let error = accepted("a", StatusCode::FORBIDDEN, answer, "s3cret").unwrap_err();
        assert_eq!(error, "Vault answered 403 Forbidden at a: bad token * ...");
    }
}
