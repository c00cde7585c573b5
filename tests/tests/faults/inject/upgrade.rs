//! A rolling update from the first release.

use purser_tests::Signal;
use purser_tests::quota_cluster::QuotaCluster;

use crate::fleet::{Release, Replicas, install};
use crate::load::Load;

pub async fn inject(replicas: &Replicas, cluster: &QuotaCluster, load: &Load) {
    let flows =
        async || tokio::join!(load.flows_through_the_cluster(), load.flows_through_the_stores());
    flows().await;
    install(cluster, Release::Present);
    for replica in replicas.all() {
        replica.hit(Signal::TERM);
        replica.replace().await;
        load.flows_through_the_cluster().await;
    }
    flows().await;
}
