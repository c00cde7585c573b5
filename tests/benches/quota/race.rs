//! What `--strict-quotas` buys and costs when creates race deletes.

use std::time::Duration;

use purser_tests::{control_plane, controller_manager, median};

use crate::load::{churn, limited};
use crate::support::manager;

const LIMIT: usize = 5;
const ROUNDS: usize = 3;
const CHURN: Duration = Duration::from_secs(8);
const CONTENDERS: [&str; 3] = ["stock", "default", "strict"];

pub async fn run() {
    let cluster = control_plane().await;
    let mut results = CONTENDERS.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for (name, results) in CONTENDERS.iter().zip(&mut results) {
            let _running = match *name {
                "stock" => (Some(controller_manager(&cluster, "resourcequota", &[])), None),
                "default" => (None, Some(manager(&cluster, &[]).await)),
                _ => (None, Some(manager(&cluster, &["--strict-quotas"]).await)),
            };
            results.push(
                churn(&limited(&cluster, &format!("{name}-{round}"), LIMIT).await, CHURN).await,
            );
        }
    }
    println!(
        "| limit {LIMIT}, {ROUNDS} rounds of {CHURN:?} | most pods at once | pods admitted, median |\n|---|---|---|"
    );
    for (name, results) in CONTENDERS.iter().zip(results) {
        let peak = results.iter().map(|it| it.peak).max().unwrap();
        println!("| {name} | {peak} | {} |", median(results.iter().map(|it| it.admitted as f64)));
    }
}
