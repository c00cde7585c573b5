//! Work flows through two replicas of each service while faults hit them. See docs/faults.md.

mod checks;
mod failover;
mod fleet;
mod inject;
mod load;
mod planted;
mod proxy;
mod replica;
mod run;

use std::time::Duration;

use purser_tests::eventually_within;

/// Twice the longest that anything takes to repair: a silent watch is noticed after 70 s.
const TIMEOUT: Duration = Duration::from_secs(150);

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually_within(TIMEOUT, what, async || holds().await.then_some(()).ok_or("it is not so"))
        .await;
}

async fn grows_by(more: u64, what: &str, count: impl Fn() -> u64) {
    let goal = count() + more;
    until(what, async || count() >= goal).await;
}
