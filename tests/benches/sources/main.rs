//! OTLP points a second beside a server that decodes and discards them, and ingest on PostgreSQL
//! beside SQLite. Each server is its own process; rounds alternate, and medians are reported.

#[path = "../stats/load.rs"]
mod load;
mod otlp;
mod stores;
#[path = "../stats/workload.rs"]
mod workload;

use std::process::ExitCode;

use clap::Parser;
use purser_tests::Postgres;

#[derive(Parser)]
struct Options {
    /// For OTLP; 100 fills the 2,000 attribute sets that Kyverno keeps by default.
    #[arg(long, default_values_t = [100, 1_000, 6_000])]
    namespaces: Vec<u64>,
    /// For the stores.
    #[arg(long, default_values_t = [1_000, 10_000])]
    policies: Vec<usize>,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    if std::env::args().any(|arg| arg == "--discard") {
        return purser_service::main(4, otlp::discard);
    }
    let options = Options::parse();
    purser_service::process::runtime(1).unwrap().block_on(async {
        for namespaces in options.namespaces {
            otlp::compare(namespaces, options.rounds, &Postgres::start()).await;
        }
        for policies in options.policies {
            stores::compare(policies, options.rounds).await;
        }
    });
    ExitCode::SUCCESS
}
