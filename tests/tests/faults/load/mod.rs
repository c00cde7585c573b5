//! The work that flows, and the run's own record of what was acknowledged.

pub mod certificates;
pub mod pods;
pub mod queue;
pub mod rotation;
pub mod scrapes;
pub mod stats;
pub mod tenants;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use purser_service::Shutdown;
use purser_tests::quota_cluster::QuotaCluster;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::certificates::Certificates;
use self::pods::Pods;
use self::queue::Queue;
use self::rotation::Rotation;
use self::scrapes::Scrapes;
use self::stats::Store;
use self::tenants::Tenants;
use crate::fleet::{Fleet, Release};
use crate::{TIMEOUT, grows_by};

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, more: u64) -> u64 {
        self.0.fetch_add(more, Relaxed) + more
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One client's dice, and its order to stop.
pub struct Pace {
    random: StdRng,
    stop: Shutdown,
}

impl Pace {
    /// Rests for some milliseconds; false once the load is stopped.
    async fn rest(&mut self, millis: Range<u64>) -> bool {
        sleep(Duration::from_millis(self.random.random_range(millis))).await;
        !self.stop.is_cancelled()
    }
}

pub struct Load {
    pub postgres: Arc<Store>,
    pub sqlite: Arc<Store>,
    pub pods: Arc<Pods>,
    pub queue: Arc<Queue>,
    pub tenants: Arc<Tenants>,
    pub certificates: Arc<Certificates>,
    pub rotation: Arc<Rotation>,
    pub scrapes: Arc<Scrapes>,
}

impl Load {
    pub async fn prepare(Fleet { replicas, cluster, pki, signing_ca, .. }: &Fleet) -> Self {
        let certificates = Arc::new(Certificates::new(cluster, signing_ca));
        Self {
            postgres: Store::new(&replicas.aggregators, 3, pki).into(),
            sqlite: Store::new(std::slice::from_ref(&replicas.on_sqlite), 1, pki).into(),
            pods: Pods::prepare(cluster).await.into(),
            queue: Queue::prepare(cluster).await.into(),
            tenants: Tenants::prepare(cluster).await.into(),
            rotation: Rotation::prepare(cluster, certificates.clone()).await.into(),
            certificates,
            scrapes: Scrapes::new(&replicas.gateways).into(),
        }
    }

    /// Keeps the work that a release can take flowing during `faults`, then lets each client finish
    /// what it has begun.
    pub async fn during(
        &self,
        release: Release,
        random: &mut StdRng,
        faults: impl Future<Output = ()>,
    ) {
        let (mut clients, stop) = (JoinSet::new(), Shutdown::new());
        let mut pace = || Pace { random: StdRng::from_rng(random), stop: stop.clone() };
        for store in [&self.postgres, &self.sqlite] {
            for sender in 0..store.senders() {
                clients.spawn(store.clone().keep_reporting(
                    sender,
                    release == Release::Present,
                    pace(),
                ));
            }
        }
        for _ in 0..pods::CREATORS {
            clients.spawn(self.pods.clone().keep_creating(pace()));
        }
        clients.spawn(self.pods.clone().keep_deleting(pace()));
        if release == Release::Present {
            clients.spawn(self.queue.clone().keep_churning(pace()));
            clients.spawn(self.tenants.clone().keep_standing_by(pace()));
            clients.spawn(self.rotation.clone().keep_rotating(pace()));
        }
        clients.spawn(self.certificates.clone().keep_asking(pace()));
        clients.spawn(self.certificates.clone().keep_collecting(pace()));
        clients.spawn(self.scrapes.clone().keep_scraping(pace()));
        tokio::select! {
            () = faults => stop.cancel(),
            ended = clients.join_next() => panic!("a client ended early: {ended:?}"),
        }
        timeout(TIMEOUT, clients.join_all()).await.expect("every client to get its answer");
    }

    /// Waits for what the first release ignores.
    pub async fn await_queue(&self, cluster: &QuotaCluster) {
        cluster.expect_reason(queue::TEAM, "Enforcing").await;
        cluster.expect_gating(queue::NAMESPACE, true).await;
    }

    /// Waits for work that needs the API server and both controllers.
    pub async fn flows_through_the_cluster(&self) {
        tokio::join!(
            grows_by(5, "pods to be admitted", || self.pods.created.get()),
            grows_by(3, "certificates to be issued", || self.certificates.issued.get()),
        );
    }

    /// Waits for work that needs the stores, and the connections between the services.
    pub async fn flows_through_the_stores(&self) {
        tokio::join!(
            grows_by(10, "PostgreSQL to take reports", || self.postgres.batches.get()),
            grows_by(5, "SQLite to take reports", || self.sqlite.batches.get()),
            grows_by(1, "the gateways to reach every service", || self.scrapes.whole.get()),
        );
    }
}
