//! A child process that cannot outlive us.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Error, cannot};

/// Reads a line when dismissed, or the end of the pipe if we die first, even by SIGKILL.
const WATCHDOG: &str = r#"read -r dismissed || kill -9 "$0""#;
const LOG_TAIL_LINES: usize = 15;

/// Killed when dropped, or when this process dies.
#[derive(Debug)]
pub struct Process {
    child: Child,
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Appends the program's output to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self, Error> {
        let open_log = || {
            File::options()
                .create(true)
                .append(true)
                .open(log)
                .map_err(cannot(format!("open {}", log.display())))
        };
        let starting = format!("start {}", command.get_program().display());
        // Their own groups keep Ctrl-C from reaching them before we stop them in order.
        command.stdin(Stdio::null()).stdout(open_log()?).stderr(open_log()?).process_group(0);
        let mut child = command.spawn().map_err(cannot(starting))?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        match watchdog {
            Ok(watchdog) => Ok(Self { child, watchdog, log: log.to_owned() }),
            Err(error) => {
                let _ = child.kill().and_then(|()| child.wait());
                Err(cannot("start /bin/sh")(error))
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing once the process has ended, when its id may be another's.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// SIGKILL; returns once it is gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.dismiss_watchdog();
        let _ = self.child.wait();
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        self.dismiss_watchdog();
        Some(status)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }

    fn dismiss_watchdog(&mut self) {
        if let Some(mut pipe) = self.watchdog.stdin.take() {
            let _ = pipe.write_all(b"\n");
            drop(pipe);
            let _ = self.watchdog.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
