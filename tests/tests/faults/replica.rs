//! One process of a service, and what the run does to it.

use std::net::SocketAddr;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use purser_service::{Channel, Credentials};
use purser_tests::{Running, Signal, eventually_within, http_get, sample};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use tokio::time::timeout;

use crate::proxy::Proxy;
use crate::{TIMEOUT, until};

const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub struct Replica {
    pub name: String,
    pub proxy: Arc<Proxy>,
    /// What is done through this is done behind the record's back.
    pub running: Mutex<Running>,
    pub grpc: SocketAddr,
    http: SocketAddr,
    /// Odd while the run holds the process down.
    blows: AtomicU32,
}

impl Replica {
    pub fn start(name: &str, command: Command, proxy: Arc<Proxy>) -> Arc<Self> {
        let running = Running::spawn(command, &[]);
        let (grpc, http) = (running.grpc.address(), running.http.address());
        let (running, blows) = (running.into(), AtomicU32::new(1));
        Arc::new(Self { name: name.into(), proxy, running, grpc, http, blows })
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.grpc)
    }

    pub fn channel(&self, credentials: &Credentials) -> Channel {
        credentials.channel(&self.url().parse().unwrap()).unwrap()
    }

    pub async fn get(&self, path: &str) -> Result<String, String> {
        let url = format!("http://{}{path}", self.http);
        timeout(ANSWER_WITHIN, http_get(&url)).await.unwrap_or_else(|_| Err("no answer".into()))
    }

    pub async fn metric(&self, series: &str) -> Option<f64> {
        sample(&self.get("/metrics").await.ok()?, series)
    }

    pub async fn leads(&self) -> bool {
        self.metric("purser_leader").await == Some(1.0)
    }

    pub fn pid(&self) -> u32 {
        self.running.lock().process.id()
    }

    pub fn log(&self) -> String {
        self.running.lock().process.log()
    }

    /// By the record.
    pub fn is_up(&self) -> bool {
        self.blows.load(SeqCst).is_multiple_of(2)
    }

    /// Why Kubernetes would restart it now, unless the run itself is the cause.
    pub async fn cause_for_restart(&self) -> Option<String> {
        let blows = Some(self.blows.load(SeqCst)).filter(|_| self.is_up())?;
        let live = self.get("/livez").await;
        let cause = match self.exit_status() {
            Some(status) => format!("exited by itself, with {status}"),
            None => format!("failed /livez: {}", live.err()?),
        };
        (self.blows.load(SeqCst) == blows).then_some(cause)
    }

    /// Sends a signal that takes it out of service, on the record.
    pub fn hit(&self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "{} exited by itself", self.name);
        self.blows.fetch_add(1, SeqCst);
        self.running.lock().process.signal(signal);
    }

    pub async fn resume(&self) {
        self.running.lock().process.signal(Signal::CONT);
        self.comes_up().await;
    }

    /// Waits for the exit, and starts it again.
    pub async fn replace(&self) {
        until("an exit", async || self.exit_status().is_some()).await;
        self.running.lock().respawn();
        self.comes_up().await;
    }

    /// From then on it has no excuse.
    pub async fn comes_up(&self) {
        eventually_within(TIMEOUT, &format!("{} to come up", self.name), async || {
            assert_eq!(self.exit_status(), None, "{} exited as it came up", self.name);
            self.get("/readyz").await.and(self.get("/livez").await)
        })
        .await;
        self.blows.fetch_add(1, SeqCst);
    }

    /// While it is full, each write to a file fails: to the log as to the store.
    pub fn set_disk_full(&self, is_full: bool) {
        let usual = getrlimit(Resource::Fsize);
        let limit = if is_full { Rlimit { current: Some(0), ..usual } } else { usual };
        // It fails only for a process that has exited, which the checks report.
        let _ = prlimit(Pid::from_raw(self.pid() as i32), Resource::Fsize, limit);
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.running.lock().process.exit_status()
    }
}
