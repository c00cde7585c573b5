//! Faults of the aggregators, their stores, and the files that services are given.

use std::path::Path;

use futures::future::join_all;
use purser_tests::certs::ca::Ca;
use purser_tests::{Pki, Postgres, Signal, eventually_within};
use tokio::time::{sleep, timeout};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::fleet::{OUTAGE, Replicas, SIGNING_CA, caller};
use crate::load::Load;
use crate::load::stats::Store;
use crate::{TIMEOUT, grows_by, until};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillAggregatorAndGateway,
    KillPostgres,
    PartitionFromPostgres,
    FillDisks,
    RotateSigningCa,
    RotateTls,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::KillAggregatorAndGateway,
        Self::KillPostgres,
        Self::PartitionFromPostgres,
        Self::FillDisks,
        Self::RotateSigningCa,
        Self::RotateTls,
    ];

    pub async fn inject(
        self,
        replicas: &Replicas,
        database: &mut Postgres,
        pki: &mut Pki,
        load: &Load,
    ) {
        match self {
            Self::KillAggregatorAndGateway => {
                let victims = [&replicas.aggregators[1], &replicas.gateways[1]];
                victims.iter().for_each(|victim| victim.hit(Signal::KILL));
                grows_by(5, "reports to fail", || load.postgres.failed_calls.get()).await;
                join_all(victims.map(|victim| victim.replace())).await;
            }
            Self::KillPostgres => {
                database.kill();
                is_out(&load.postgres).await;
                database.start_again();
            }
            Self::PartitionFromPostgres => {
                replicas.to_database.partitioned.send_replace(true);
                let failures = grows_by(3, "reports to fail", || load.postgres.failed_calls.get());
                tokio::join!(sleep(OUTAGE), failures);
                replicas.to_database.partitioned.send_replace(false);
            }
            Self::FillDisks => {
                replicas.all().for_each(|replica| replica.set_disk_full(true));
                is_out(&load.sqlite).await;
                replicas.all().for_each(|replica| replica.set_disk_full(false));
            }
            Self::RotateSigningCa => rotate_signing_ca(replicas, pki, load).await,
            Self::RotateTls => rotate_tls(replicas, pki).await,
        }
    }
}

/// Waits out an outage, in which no sender gets further than the batch that it had under way.
async fn is_out(store: &Store) {
    let at_most = store.batches.get() + store.senders() as u64;
    tokio::join!(sleep(OUTAGE), grows_by(5, "reports to fail", || store.failed_calls.get()));
    assert!(store.batches.get() <= at_most, "a store that cannot write acknowledged reports");
}

/// A certificate and its key are written one after the other, and rightly stop a start in between.
async fn none_is_starting(replicas: &Replicas) {
    until("every replica to be up", async || replicas.all().all(|replica| replica.is_up())).await;
}

async fn rotate_signing_ca(replicas: &Replicas, pki: &Pki, load: &Load) {
    none_is_starting(replicas).await;
    let certificates = &load.certificates;
    let index = certificates.cas.lock().len();
    let ca = Ca::new(&format!("rotation {index}"));
    certificates.cas.lock().push(ca.clone());
    ca.write(Path::new(&pki.path("")), SIGNING_CA);
    until("a certificate from the new CA", async || *certificates.last_issuer.lock() == index)
        .await;
}

/// Replaces the CA and every certificate at once, with no time in which both CAs are trusted.
async fn rotate_tls(replicas: &Replicas, pki: &mut Pki) {
    none_is_starting(replicas).await;
    pki.rotate();
    let [_, reader] = ["report", "read"].map(|right| caller(pki, right));
    for replica in replicas.all() {
        let what = format!("{} to show and to accept the new CA's certificates", replica.name);
        eventually_within(TIMEOUT, &what, async || {
            let mut health = HealthClient::new(replica.channel(&reader));
            let answer = timeout(OUTAGE, health.check(HealthCheckRequest::default())).await;
            answer.unwrap_or_else(|_| Err(tonic::Status::deadline_exceeded("no answer")))
        })
        .await;
    }
}
