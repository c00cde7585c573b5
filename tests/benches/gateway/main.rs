//! `tests/bench gateway [policies] [nodes] [console]`.

mod console;
mod nodes;
mod policies;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Options {
    #[arg(value_parser = ["policies", "nodes", "console"])]
    parts: Vec<String>,
    /// At least this many.
    #[arg(long, default_value_t = 100_000)]
    series: usize,
    #[arg(long, default_value_t = 31)]
    rounds: u32,
    /// Another metrics-gateway, to compare with on Nodes.
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    let is_chosen =
        |part: &str| options.parts.is_empty() || options.parts.iter().any(|it| it == part);
    if is_chosen("policies") {
        policies::run(&options).await;
    }
    if is_chosen("nodes") {
        nodes::run(options.baseline.as_deref()).await;
    }
    if is_chosen("console") {
        console::run().await;
    }
}
