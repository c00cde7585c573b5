//! The stated limits that need a real process, each tried at its edge and just past it. Those of
//! pure rules are tried beside the rules.

mod cluster;
mod connections;
mod exports;
mod files;
mod grpc;
mod wire;

use std::process::Command;

use purser_tests::{Running, binary, peak_memory_mib, tool};

const MIB: usize = 1 << 20;

async fn aggregator() -> Running {
    Running::start("stats-aggregator", &[]).await
}

#[track_caller]
fn assert_peak_under(service: &Running, mib: f64) {
    let peak = peak_memory_mib(service.process.id());
    assert!(peak < mib, "{peak} MiB");
}

/// One of purser's binaries, which dies if it asks for more memory than this.
fn capped(name: &str, mib: usize) -> Command {
    let (inner, mut command) = (binary(name), tool("prlimit"));
    command.arg(format!("--data={}", mib * MIB)).arg(inner.get_program());
    for (unset, _) in inner.get_envs() {
        command.env_remove(unset);
    }
    // Each thread's stack counts, and there would be one for each core.
    command.env("TOKIO_WORKER_THREADS", "2");
    command
}
