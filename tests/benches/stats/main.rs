//! Durable ingest beside the same server discarding what it decodes, and beside one stat per call
//! under one lock. Each server is its own process; rounds alternate, and medians are reported.
//!
//! `--baseline PROGRAM` adds another aggregator, such as the first release built with the same
//! libraries.

mod load;
mod peers;
mod workload;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use purser_tests::{Running, binary, median, peak_memory_mib};

use crate::load::{Load, Measured};
use crate::workload::Workload;

#[derive(Parser)]
struct Options {
    #[arg(long, default_values_t = [1_000, 10_000])]
    policies: Vec<usize>,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Use the workload that is worst for the aggregator.
    #[arg(long)]
    scattered: bool,
    /// Also measure this stats-aggregator program, such as an earlier release's.
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    if std::env::args().any(|arg| arg.starts_with("--peer=")) {
        return purser_service::main(4, peers::run);
    }
    let options = Options::parse();
    purser_service::process::runtime(1).unwrap().block_on(async {
        for policies in options.policies.iter().copied() {
            compare(Workload { policies, scattered: options.scattered }, &options).await;
        }
    });
    ExitCode::SUCCESS
}

struct Contender {
    name: &'static str,
    server: Running,
    load: Load,
    rounds: Vec<Measured>,
}

impl Contender {
    async fn start(name: &'static str, command: Command, args: &[&str], load: Load) -> Self {
        let mut server = Running::spawn(command, args);
        server.ready().await;
        Self { name, server, load, rounds: Vec::new() }
    }

    fn median(&self, figure: impl Fn(&Measured) -> f64) -> f64 {
        median(self.rounds.iter().map(figure))
    }

    fn rate(&self) -> f64 {
        self.median(|round| round.stats_per_second)
    }

    fn print(&self) {
        println!(
            "| {} | {:.0} | {:.0} | {:.1} / {:.1} / {:.0} | {:.0} |",
            self.name,
            self.rate(),
            self.median(|round| round.cpu_nanos_per_stat),
            self.median(|round| round.ack_millis(50)),
            self.median(|round| round.ack_millis(99)),
            self.rounds.iter().map(|round| round.ack_millis(100)).fold(0.0, f64::max),
            peak_memory_mib(self.server.process.id()),
        );
    }
}

async fn compare(workload: Workload, options: &Options) {
    let this = || Command::new(std::env::current_exe().unwrap());
    let (batches, singles) = (Load::new(workload, 1_000, 32), Load::new(workload, 1, 32));
    let mut contenders = vec![
        Contender::start("purser, durable", binary("stats-aggregator"), &[], batches.clone()).await,
        Contender::start("decode and discard", this(), &["--peer=discard"], batches.clone()).await,
        Contender::start("one stat per call, one lock", this(), &["--peer=one-lock"], singles)
            .await,
        Contender::start(
            "purser, one sender of 100",
            binary("stats-aggregator"),
            &[],
            Load::new(workload, 100, 1),
        )
        .await,
    ];
    if let Some(program) = &options.baseline {
        contenders.push(Contender::start("baseline", Command::new(program), &[], batches).await);
    }
    for _ in 0..options.rounds {
        for contender in &mut contenders {
            contender.rounds.push(contender.load.run(&contender.server).await);
        }
    }
    let [durable, discard, one_lock] = [0, 1, 2].map(|it| &contenders[it]);
    println!(
        "\n{workload:?}\n\n| server | stats/s | CPU ns/stat | ack p50 / p99 / max ms | peak MiB |\n|---|---|---|---|---|"
    );
    contenders.iter().for_each(Contender::print);
    println!(
        "\n{:.0}% of decode and discard; {:.0} times one stat per call",
        100.0 * durable.rate() / discard.rate(),
        durable.rate() / one_lock.rate()
    );
    let acknowledged: u64 = durable.rounds.iter().map(|round| round.stats).sum();
    assert_eq!(load::stored_evaluations(&durable.server).await, acknowledged);
}
