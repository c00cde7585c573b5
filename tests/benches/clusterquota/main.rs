//! ClusterQuota beside stock ResourceQuotas, a webhook that does nothing, and no quota at all.
//!
//! `tests/bench clusterquota [speed] [cost] [scale] [harm] [queue] [metering]`. Each part has a cluster of its own.

mod cost;
mod harm;
mod load;
mod metering;
mod queue;
mod scale;
mod speed;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let parts = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    let is_chosen = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    if is_chosen("speed") {
        speed::run().await;
    }
    if is_chosen("cost") {
        cost::run().await;
    }
    if is_chosen("scale") {
        scale::run().await;
    }
    if is_chosen("harm") {
        harm::run().await;
    }
    if is_chosen("queue") {
        queue::run().await;
    }
    if is_chosen("metering") {
        metering::run().await;
    }
}
