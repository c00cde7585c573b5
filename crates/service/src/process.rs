//! What happens once per process: flags, logs, the runtime, signals and the exit code.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, FromArgMatches, Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{Shutdown, error_chain, flags, probe};

#[derive(Args, Clone, Debug)]
pub struct ProcessFlags {
    /// How to write logs; RUST_LOG chooses which
    #[arg(long, value_enum, default_value = "text")]
    pub log_format: LogFormat,

    /// How long work in flight may take after SIGTERM
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "20s")]
    pub shutdown_timeout: Duration,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Why [`until_signalled`] did not wait for the work to end.
#[derive(Debug, thiserror::Error)]
pub enum Interrupted {
    #[error("cannot listen for signals")]
    Signals(#[from] io::Error),
    #[error("work was still in flight {0:?} after the signal (--shutdown-timeout)")]
    Deadline(Duration),
    #[error("stopped at once by a second signal")]
    SecondSignal,
}

/// The whole `main` of a service, on at most `max_threads` threads however large the node is.
pub fn main<F: Parser, E: std::error::Error + 'static>(
    max_threads: usize,
    run: impl AsyncFnOnce(F, Shutdown) -> Result<(), E>,
) -> ExitCode {
    let command = flags::with_environment(ProcessFlags::augment_args(F::command()));
    let matches = command.arg(probe::flag()).get_matches();
    let process = ProcessFlags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = F::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    init_logs(process.log_format, "info");
    raise_descriptor_limit();
    if matches.get_flag(probe::FLAG) {
        return probe::run(&matches);
    }

    let outcome = runtime(max_threads).map_err(|error| error_chain(&error)).and_then(|runtime| {
        let work = until_signalled(process.shutdown_timeout, async |stop| run(flags, stop).await);
        let outcome = runtime.block_on(work);
        runtime.shutdown_background();
        outcome.map_err(|error| error_chain(&error))?.map_err(|error| error_chain(&error))
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// The usual soft limit of 1024 would be reached before the listeners' own.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// With one thread, everything runs on the caller's, which spares the wake-ups between threads.
pub fn runtime(max_threads: usize) -> io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if max_threads <= 1 {
        return Builder::new_current_thread().enable_all().build();
    }
    Builder::new_multi_thread().worker_threads(cores.min(max_threads)).enable_all().build()
}

/// Logs to standard error, filtered by `RUST_LOG` or else by `default_filter`.
pub fn init_logs(format: LogFormat, default_filter: &str) {
    let filter = std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty());
    // kube logs a response that it cannot decode in full, and that may be a Secret. Its callers
    // report its errors anyway.
    let filter = format!("{},kube_client=off", filter.as_deref().unwrap_or(default_filter));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_ansi(io::stderr().is_terminal())
        // A failed write would be reported by `eprintln!`, which then panics.
        .log_internal_errors(false)
        .with_writer(io::stderr);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// Like `eprintln!`, which would panic when the disk is full or the reader of a pipe has left.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Runs `work`, and cancels its token on SIGTERM, SIGINT or SIGHUP. It then has `deadline` to end.
pub async fn until_signalled<T>(
    deadline: Duration,
    work: impl AsyncFnOnce(Shutdown) -> T,
) -> Result<T, Interrupted> {
    let mut signals = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
    ];
    let shutdown = Shutdown::new();
    let interrupted = async {
        next_signal(&mut signals).await;
        tracing::info!("draining");
        shutdown.cancel();
        match tokio::time::timeout(deadline, next_signal(&mut signals)).await {
            Ok(()) => Interrupted::SecondSignal,
            Err(_) => Interrupted::Deadline(deadline),
        }
    };
    tokio::select! {
        output = work(shutdown.clone()) => Ok(output),
        cause = interrupted => Err(cause),
    }
}

async fn next_signal([terminate, interrupt, hangup]: &mut [Signal; 3]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = hangup.recv() => {}
    }
}
