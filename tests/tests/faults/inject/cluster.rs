//! Faults of the controllers' leaders, of the API server, and of the way to it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use purser_tests::quota_cluster::QuotaCluster;
use purser_tests::{Signal, eventually_within};
use tokio::time::sleep;

use crate::fleet::{OUTAGE, Replicas, Two};
use crate::load::Load;
use crate::proxy::{Link, Tally, Watches};
use crate::replica::Replica;
use crate::{TIMEOUT, grows_by, until};

const SPELL: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillLeaders,
    TerminateLeaders,
    PauseLeaders,
    PartitionLeaders,
    RestartApiServer,
    ExpireWatches,
    SilenceWatches,
    Answer429,
    Answer500,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::KillLeaders,
        Self::TerminateLeaders,
        Self::PauseLeaders,
        Self::PartitionLeaders,
        Self::RestartApiServer,
        Self::ExpireWatches,
        Self::SilenceWatches,
        Self::Answer429,
        Self::Answer500,
    ];

    pub async fn inject(self, replicas: &Replicas, cluster: &mut QuotaCluster, load: &Load) {
        let pairs = replicas.controllers();
        match self {
            Self::KillLeaders => _ = join_all(pairs.map(|two| end(two, Signal::KILL))).await,
            Self::TerminateLeaders => _ = join_all(pairs.map(|two| end(two, Signal::TERM))).await,
            Self::PauseLeaders => _ = join_all(pairs.map(pause)).await,
            Self::PartitionLeaders => partition(replicas).await,
            Self::RestartApiServer => restart_apiserver(cluster, load).await,
            Self::ExpireWatches => expire_watches(replicas).await,
            Self::SilenceWatches => _ = join_all(pairs.map(silence_watches)).await,
            Self::Answer429 => spoil(replicas, Link::Throttling, |it| it.throttled).await,
            Self::Answer500 => {
                spoil(replicas, Link::Failing, |it| it.failed_writes_that_took_effect).await
            }
        }
    }
}

/// The leader and the standby, once there is one of each.
pub async fn roles([first, second]: &Two) -> (&Arc<Replica>, &Arc<Replica>) {
    eventually_within(TIMEOUT, "one leader", async || {
        match (first.leads().await, second.leads().await) {
            (true, false) => Ok((first, second)),
            (false, true) => Ok((second, first)),
            both => Err(both),
        }
    })
    .await
}

async fn takes_over(standby: &Replica) {
    until(&format!("{} to take over", standby.name), async || standby.leads().await).await;
}

async fn pause(two: &Two) {
    let (leader, standby) = roles(two).await;
    leader.hit(Signal::STOP);
    takes_over(standby).await;
    // So that what the old leader knows is out of date.
    sleep(Duration::from_secs(1)).await;
    leader.resume().await;
}

async fn end(two @ [kept, mortal]: &Two, signal: Signal) {
    while roles(two).await.0.name == kept.name {
        pause(two).await;
    }
    mortal.hit(signal);
    takes_over(kept).await;
    mortal.replace().await;
}

/// Cuts off both leaders, and the services that have no leader.
async fn partition(replicas: &Replicas) {
    let cut_off = async |replica: &Replica, standby: Option<&Arc<Replica>>| {
        let held_up = grows_by(1, "a call to be held up", || replica.proxy.tally().held_up);
        replica.proxy.set(Link::Partitioned);
        tokio::join!(sleep(OUTAGE), held_up);
        if let Some(standby) = standby {
            takes_over(standby).await;
            assert!(!replica.leads().await, "{} leads beside {}", replica.name, standby.name);
        }
        replica.proxy.set(Link::Sound);
    };
    let leaders = replicas.controllers().map(async |two| {
        let (leader, standby) = roles(two).await;
        cut_off(leader, Some(standby)).await;
    });
    let others = [&replicas.aggregators[0], &replicas.gateways[0], &replicas.on_sqlite];
    tokio::join!(join_all(leaders), join_all(others.map(|replica| cut_off(replica, None))));
}

async fn restart_apiserver(cluster: &mut QuotaCluster, load: &Load) {
    cluster.plane.apiserver().kill();
    tokio::join!(sleep(SPELL), grows_by(3, "creates to fail", || load.pods.failed_calls.get()));
    cluster.plane.restart_apiserver().await.unwrap();
}

/// The watches miss some changes first, which only a new list can make up for.
async fn expire_watches(replicas: &Replicas) {
    replicas.all().for_each(|replica| replica.proxy.let_watches(Watches::GoSilent));
    sleep(Duration::from_secs(2)).await;
    spoil(replicas, Link::Expiring, |tally| tally.expired).await;
}

/// Nothing repairs these watches but that their owner gives up on them.
async fn silence_watches(two: &Two) {
    let proxy = &roles(two).await.0.proxy;
    until("a watch to go silent", async || {
        proxy.let_watches(Watches::GoSilent);
        sleep(Duration::from_millis(100)).await;
        proxy.tally().silent_now > 0
    })
    .await;
    until("the silent watches to be given up", async || proxy.tally().silent_now == 0).await;
}

/// Spoils every replica's link, for a spell and until each controller has felt it.
async fn spoil(replicas: &Replicas, link: Link, felt: fn(Tally) -> u64) {
    let proxies = || replicas.all().map(|replica| &*replica.proxy);
    let by_controller = || {
        replicas.controllers().map(|two| two.iter().map(|it| felt(it.proxy.tally())).sum::<u64>())
    };
    let before = by_controller();
    for proxy in proxies() {
        proxy.set(link);
        // So that opening a watch meets the fault too.
        proxy.let_watches(Watches::End);
    }
    sleep(SPELL).await;
    let what = format!("each controller to find its link {link:?}");
    until(&what, async || by_controller().iter().zip(before).all(|(now, then)| *now > then)).await;
    proxies().for_each(|proxy| proxy.set(Link::Sound));
}
