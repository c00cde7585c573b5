//! A throwaway PostgreSQL server on loopback.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use purser_dev_cluster::{Port, Process};
use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;

use crate::{children, tool};

const NOBODY: u32 = 65534;
const TIMEOUT: Duration = Duration::from_secs(120);

/// A server with the user `purser` and the password `hunter2`. Dropping it ends it and removes its
/// files.
pub struct Postgres {
    pub process: Process,
    pub port: Port,
    command: Command,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// `files` are written to the data folder by name, and `settings` are `NAME=VALUE`.
    pub fn start_with(files: &[(&str, &str)], settings: &[&str]) -> Self {
        let folder = TempDir::with_prefix("purser-postgres-").unwrap();
        hand_over(folder.path());
        write(&folder.path().join("password"), "hunter2");
        let mut initdb = unprivileged("initdb", folder.path());
        initdb.args(["--pgdata=data", "--username=purser", "--pwfile=password", "--no-sync"]);
        let created = initdb.args(["--auth=scram-sha-256", "--no-locale"]).output().unwrap();
        assert!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        files.iter().for_each(|(name, text)| write(&folder.path().join("data").join(name), text));

        let port = Port::reserve().unwrap();
        let mut command = unprivileged("postgres", folder.path());
        command.args([
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &port.address().port().to_string(),
        ]);
        // Its usual segments would outlive a SIGKILL.
        let settings = ["dynamic_shared_memory_type=mmap"].iter().chain(settings);
        command.args(settings.map(|setting| format!("--{setting}")));
        let process = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        let mut server = Self { process, port, command, folder };
        server.start_again();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://purser:hunter2@{}/postgres", self.port)
    }

    /// PgBouncer in transaction mode, with fewer server connections than it will have clients.
    pub async fn pooler(&self) -> (Process, Port) {
        let (port, folder) = (Port::reserve().unwrap(), self.folder.path());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n",
            self.port.address().port(),
            port.address().port()
        );
        write(&folder.join("pgbouncer.ini"), &settings);
        write(&folder.join("users"), "\"purser\" \"hunter2\"\n");
        let mut command = unprivileged("pgbouncer", folder);
        let process =
            Process::spawn(command.arg("pgbouncer.ini"), &folder.join("pgbouncer.log")).unwrap();
        crate::eventually("PgBouncer", async || {
            tokio::net::TcpStream::connect(port.address()).await
        })
        .await;
        (process, port)
    }

    /// The rows, one a line, or the error.
    pub fn sql(&self, sql: &str) -> Result<String, String> {
        let mut psql = tool("psql");
        psql.args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, &self.url()]);
        let output = psql.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// SIGKILL to the server and every process that it started.
    pub fn kill(&mut self) {
        if self.process.exit_status().is_none() {
            // Stopped, it starts no more.
            self.process.signal(Signal::STOP);
            for child in
                children(self.process.id()).into_iter().filter_map(|id| Pid::from_raw(id as i32))
            {
                let _ = kill_process(child, Signal::KILL);
            }
        }
        self.process.kill();
    }

    /// Starts it if it is not running, and waits until it has recovered.
    pub fn start_again(&mut self) {
        let deadline = Instant::now() + TIMEOUT;
        while let Err(error) = self.sql("SELECT 1") {
            assert!(Instant::now() < deadline, "{error}\n{}", self.process.log_tail());
            // It refuses to start while a process of the last server is still ending.
            if self.process.exit_status().is_some() {
                let log = self.folder.path().join("log");
                self.process = Process::spawn(&mut self.command, &log).unwrap();
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Postgres {
    /// An immediate shutdown, which unlike SIGKILL frees the shared memory.
    fn drop(&mut self) {
        self.process.signal(Signal::QUIT);
        let deadline = Instant::now() + TIMEOUT;
        while self.process.exit_status().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn unprivileged(program: &str, folder: &Path) -> Command {
    let mut command = tool(program);
    command.current_dir(folder);
    if getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn write(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    hand_over(path);
}

fn hand_over(path: &Path) {
    if getuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
