//! The time to each view, the services' answers included.

use std::time::Instant;

use purser_tests::crowd::{Crowd, VIEWS};
use purser_tests::{http_get, median};

const ROUNDS: usize = 7;

pub async fn run() {
    let crowd = Crowd::start().await;
    println!("\n| View | Median of {ROUNDS}, ms | Slowest |\n|---|--:|--:|");
    for view in VIEWS {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            let page = http_get(&crowd.gateway.http_url(&format!("/{view}"))).await.unwrap();
            times.push(began.elapsed().as_secs_f64() * 1e3);
            assert!(!page.contains("did not answer"), "{page}");
        }
        println!(
            "| /{view} | {:.0} | {:.0} |",
            median(times.clone()),
            times.into_iter().fold(0.0, f64::max)
        );
    }
}
