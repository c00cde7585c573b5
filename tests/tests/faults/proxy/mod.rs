//! Stands between one replica and the API server, and breaks that link on demand.

mod answers;
mod relay;

use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::header::{ACCEPT, HOST, TRANSFER_ENCODING};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::Client;
use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};

pub use self::relay::Relay;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Sound,
    /// Half of the calls get 429.
    Throttling,
    /// Half of the calls get 500, and half of those have taken effect all the same.
    Failing,
    /// Every new watch gets 410.
    Expiring,
    /// Nothing passes, and nothing is closed. What was sent meanwhile arrives afterwards.
    Partitioned,
}

/// What becomes of the watches that are open.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Watches {
    #[default]
    End,
    /// They carry nothing more, not even their end.
    GoSilent,
}

/// What the faults have really done.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub throttled: u64,
    pub failed_writes_that_took_effect: u64,
    pub expired: u64,
    pub held_up: u64,
    pub silent_now: u64,
}

pub struct Proxy {
    upstream: Client,
    link: watch::Sender<Link>,
    watches: watch::Sender<Watches>,
    random: Mutex<StdRng>,
    tally: Mutex<Tally>,
}

impl Proxy {
    /// Writes a kubeconfig that leads to it. Calls go on with the rights of `upstream`.
    pub async fn start(upstream: Client, random: StdRng, kubeconfig: &Path) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let config = json!({
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        });
        std::fs::write(kubeconfig, config.to_string()).unwrap();
        let (link, watches, tally) = Default::default();
        let proxy = Arc::new(Self { upstream, link, watches, random: random.into(), tally });
        tokio::spawn(proxy.clone().accept(listener));
        proxy
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    pub fn let_watches(&self, fate: Watches) {
        self.watches.send_replace(fate);
    }

    pub fn tally(&self) -> Tally {
        *self.tally.lock()
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let proxy = self.clone();
            let answer = hyper::service::service_fn(move |request| proxy.clone().receive(request));
            let server = hyper::server::conn::http1::Builder::new();
            tokio::spawn(server.serve_connection(TokioIo::new(stream), answer));
        }
    }

    async fn receive(self: Arc<Self>, call: Request<Incoming>) -> Result<Response<Body>, Failure> {
        let (mut head, body) = call.into_parts();
        head.headers.remove(HOST);
        let body = body.collect().await?.to_bytes().to_vec();
        // A task of its own, so that it arrives even if the caller gives up.
        Ok(tokio::spawn(self.answer(Request::from_parts(head, body.into()))).await??)
    }

    async fn answer(
        self: Arc<Self>,
        call: Request<kube::client::Body>,
    ) -> kube::Result<Response<Body>> {
        let is_watch = call.uri().query().is_some_and(|query| query.contains("watch=true"));
        let (link, luck) = (self.connected().await, self.random.lock().random_range(0..4));
        match (link, luck) {
            (Link::Throttling, 0 | 1) => {
                self.tally.lock().throttled += 1;
                Ok(answers::throttled())
            }
            (Link::Failing, 0) => Ok(answers::failed()),
            (Link::Failing, 1) => {
                let is_write = call.method() != Method::GET;
                let took_effect = self.upstream.send(call).await?.status().is_success();
                self.tally.lock().failed_writes_that_took_effect +=
                    u64::from(is_write && took_effect);
                Ok(answers::failed())
            }
            (Link::Expiring, _) if is_watch => {
                self.tally.lock().expired += 1;
                let accepted = call.headers().get(ACCEPT).and_then(|it| it.to_str().ok());
                Ok(answers::expired(accepted.is_some_and(|it| it.contains("protobuf"))))
            }
            _ => self.forward(call, is_watch).await,
        }
    }

    async fn forward(
        self: Arc<Self>,
        call: Request<kube::client::Body>,
        is_watch: bool,
    ) -> kube::Result<Response<Body>> {
        let response = self.upstream.send(call).await;
        self.connected().await;
        let (mut head, body) = response?.into_parts();
        head.headers.remove(TRANSFER_ENCODING);
        let (to_caller, mut chunks) = mpsc::channel(1);
        tokio::spawn(self.relay(body, to_caller, is_watch));
        let chunks = futures::stream::poll_fn(move |context| chunks.poll_recv(context));
        Ok(Response::from_parts(head, Body::from_stream(chunks)))
    }

    async fn relay(
        self: Arc<Self>,
        mut body: kube::client::Body,
        to_caller: mpsc::Sender<io::Result<Bytes>>,
        is_watch: bool,
    ) {
        let mut fate = self.watches.subscribe();
        let pass_on = async {
            while let Some(frame) = body.frame().await {
                let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
                let chunk = chunk.map_err(io::Error::other);
                self.connected().await;
                let _ = to_caller.send(chunk).await;
            }
            self.connected().await;
        };
        tokio::select! {
            _ = pass_on => return,
            () = to_caller.closed() => return,
            _ = fate.changed(), if is_watch => {}
        }
        self.tally.lock().silent_now += 1;
        tokio::select! {
            () = to_caller.closed() => {}
            _ = fate.wait_for(|fate| *fate == Watches::End) => {}
        }
        self.tally.lock().silent_now -= 1;
    }

    /// Waits out a partition.
    async fn connected(&self) -> Link {
        let mut link = self.link.subscribe();
        self.tally.lock().held_up += u64::from(*link.borrow() == Link::Partitioned);
        *link.wait_for(|link| *link != Link::Partitioned).await.unwrap()
    }
}
