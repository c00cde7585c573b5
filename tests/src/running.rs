//! One of purser's services as a process.

use std::process::{Command, ExitStatus};

use purser_dev_cluster::{Port, Process};
use rustix::process::Signal;
use tempfile::TempDir;
use tonic::transport::Channel;

use crate::{binary, eventually, http_get, sample};

/// Runs in a folder of its own, on ports of its own. Its log is printed if the test fails.
pub struct Running {
    pub process: Process,
    pub grpc: Port,
    pub http: Port,
    pub folder: TempDir,
    command: Command,
}

impl Running {
    /// Starts the service and waits until it is ready.
    pub async fn start(name: &str, args: &[&str]) -> Self {
        let mut service = Self::spawn(binary(name), args);
        service.ready().await;
        service
    }

    /// Starts the service without waiting.
    pub fn spawn(command: Command, args: &[&str]) -> Self {
        Self::spawn_on(command, args, Port::reserve().unwrap())
    }

    /// Like [`start`](Self::start), on an HTTP port that something else has been told of.
    pub async fn start_on(name: &str, args: &[&str], http: Port) -> Self {
        let mut service = Self::spawn_on(binary(name), args, http);
        service.ready().await;
        service
    }

    fn spawn_on(mut command: Command, args: &[&str], http: Port) -> Self {
        let grpc = Port::reserve().unwrap();
        let folder = TempDir::with_prefix("purser-test-").unwrap();
        command
            .current_dir(&folder)
            .arg(format!("--grpc-listen={grpc}"))
            .arg(format!("--http-listen={http}"))
            .args(args);
        let process = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        Self { process, grpc, http, folder, command }
    }

    pub async fn ready(&mut self) {
        let readyz = self.http_url("/readyz");
        eventually("readiness", async || {
            assert_eq!(self.process.exit_status(), None, "the service stopped");
            http_get(&readyz).await
        })
        .await;
    }

    /// SIGKILL if it still runs, then the same command again; waits until it is ready.
    pub async fn restart(&mut self) {
        self.respawn();
        self.ready().await;
    }

    /// Like [`restart`](Self::restart), with this build of the service on the same ports.
    pub async fn replace_with(&mut self, name: &str, args: &[&str]) {
        self.command = binary(name);
        let ports =
            [format!("--grpc-listen={}", self.grpc), format!("--http-listen={}", self.http)];
        self.command.current_dir(&self.folder).args(ports).args(args);
        self.restart().await;
    }

    /// Like [`restart`](Self::restart), without waiting.
    pub fn respawn(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut self.command, &self.folder.path().join("log")).unwrap();
    }

    /// SIGTERM, and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        self.exited().await
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the service to exit", async || {
            self.process.exit_status().ok_or("it still runs")
        })
        .await
    }

    pub fn grpc_url(&self) -> String {
        format!("http://{}", self.grpc)
    }

    pub fn http_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.http)
    }

    pub fn channel(&self) -> Channel {
        Channel::from_shared(self.grpc_url()).unwrap().connect_lazy()
    }

    pub async fn metrics(&self) -> String {
        http_get(&self.http_url("/metrics")).await.unwrap()
    }

    /// See [`sample`].
    pub async fn metric(&self, series: &str) -> Option<f64> {
        sample(&self.metrics().await, series)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the end of the log of {:?}\n{}", self.command, self.process.log_tail());
        }
    }
}
