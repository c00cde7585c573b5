//! Stands where a Service would, and sends each review to the next replica.
//!
//! The API server keeps its connections to a webhook open, so a plain TCP proxy would leave one
//! replica with nearly all calls. This one ends TLS with the webhook's own certificate, and
//! alternates by request.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio_rustls::{TlsAcceptor, TlsConnector};

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Sender = hyper::client::conn::http1::SendRequest<Incoming>;

pub struct Alternator {
    pub address: SocketAddr,
    /// The replicas that get calls.
    pub backends: Arc<Mutex<Vec<SocketAddr>>>,
    task: AbortHandle,
}

struct Route {
    secrets: Api<Secret>,
    backends: Arc<Mutex<Vec<SocketAddr>>>,
    turn: AtomicUsize,
    idle: Mutex<Vec<(SocketAddr, Sender)>>,
}

impl Alternator {
    pub async fn start(secrets: Api<Secret>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, backends) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (turn, idle) = Default::default();
        let route = Arc::new(Route { secrets, backends: backends.clone(), turn, idle });
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(route.clone().serve(stream));
            }
        });
        Self { address, backends, task: task.abort_handle() }
    }
}

impl Drop for Alternator {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Route {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<(), Failure> {
        stream.set_nodelay(true)?;
        let stream = self.tls().await?.0.accept(stream).await?;
        let forward = hyper::service::service_fn(|request| self.clone().forward(request));
        Ok(hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(stream), forward)
            .await?)
    }

    async fn forward(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Incoming>, Failure> {
        let backends = self.backends.lock().unwrap().clone();
        let backend = backends[self.turn.fetch_add(1, Ordering::Relaxed) % backends.len()];
        let mut sender = match self.take_idle(backend) {
            Some(sender) => sender,
            None => self.connect(backend).await?,
        };
        let response = sender.send_request(request).await?;
        self.idle.lock().unwrap().push((backend, sender));
        Ok(response)
    }

    fn take_idle(&self, backend: SocketAddr) -> Option<Sender> {
        let mut idle = self.idle.lock().unwrap();
        let index = idle.iter().position(|(to, sender)| *to == backend && sender.is_ready())?;
        Some(idle.swap_remove(index).1)
    }

    async fn connect(&self, backend: SocketAddr) -> Result<Sender, Failure> {
        let stream = TcpStream::connect(backend).await?;
        stream.set_nodelay(true)?;
        let handshake = self.tls().await?.1.connect(ServerName::from(backend.ip()), stream);
        let stream = tokio::time::timeout(Duration::from_secs(15), handshake).await??;
        let (sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// Read for each connection, since the certificates rotate.
    async fn tls(&self) -> Result<(TlsAcceptor, TlsConnector), Failure> {
        let data = self.secrets.get("purser-quota-webhook").await?.data.unwrap();
        let certificate = |name: &str| CertificateDer::from_pem_slice(&data[name].0);
        let mut roots = RootCertStore::empty();
        let trusted = ["previous.crt", "tls.crt", "next.crt"].map(certificate);
        roots.add_parsable_certificates(trusted.into_iter().flatten());
        let key = PrivateKeyDer::from_pem_slice(&data["tls.key"].0)?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate("tls.crt")?], key)?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok((Arc::new(server).into(), Arc::new(client).into()))
    }
}
