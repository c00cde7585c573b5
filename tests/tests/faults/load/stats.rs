//! Senders that resend each batch until it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::violation_service_client::ViolationServiceClient;
use purser_proto::stats::v1::{
    GetPolicyStatsRequest, ListViolationsRequest, PolicyStat, ReportRequest, ViolationDetails,
    ViolationFilter,
};
use purser_service::Credentials;
use purser_tests::Pki;
use rand::RngExt;
use tokio::time::timeout;
use tonic::Status;

use super::{Count, Pace};
use crate::fleet::caller;
use crate::replica::Replica;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Each stat's rules are its batch's sequence, so a lost batch and a doubled one cannot cancel out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Total {
    evaluations: u64,
    rules_applied: u64,
    violations: u64,
}

#[derive(Default)]
struct Sender {
    sequence: Count,
    acknowledged: Mutex<Total>,
}

/// The replicas of one store. Each sender reports on a policy of its own.
pub struct Store {
    replicas: Vec<Arc<Replica>>,
    senders: Vec<Sender>,
    reporter: Credentials,
    reader: Credentials,
    pub batches: Count,
    pub failed_calls: Count,
    pub duplicates: Count,
}

pub fn batch(sender: usize, sequence: u64) -> ReportRequest {
    let rules_applied = sequence as u32;
    let stat = PolicyStat { policy: policy(sender), rules_applied, ..PolicyStat::default() };
    let stats = vec![stat; 1 + sequence as usize % 20];
    ReportRequest { sender: sender.to_string(), sequence, stats, ..ReportRequest::default() }
}

pub fn policy(sender: usize) -> String {
    format!("policy-{sender}")
}

impl Store {
    pub fn new(replicas: &[Arc<Replica>], senders: usize, pki: &Pki) -> Self {
        let (batches, failed_calls, duplicates) = Default::default();
        Self {
            replicas: replicas.into(),
            senders: (0..senders).map(|_| Sender::default()).collect(),
            reporter: caller(pki, "report"),
            reader: caller(pki, "read"),
            batches,
            failed_calls,
            duplicates,
        }
    }

    pub fn senders(&self) -> usize {
        self.senders.len()
    }

    pub fn stats(&self) -> u64 {
        self.senders.iter().map(|sender| sender.acknowledged.lock().evaluations).sum()
    }

    /// The first release would drop the violations.
    pub async fn keep_reporting(
        self: Arc<Self>,
        sender: usize,
        with_violations: bool,
        mut pace: Pace,
    ) {
        let mut channels: Vec<_> =
            self.replicas.iter().map(|it| it.channel(&self.reporter)).collect();
        while pace.rest(50..250).await {
            let mut batch = batch(sender, self.senders[sender].sequence.add(1));
            let violation = ViolationDetails {
                workload: format!("Deployment/web{}", batch.sequence % 5),
                ..Default::default()
            };
            (batch.stats[0].blocked, batch.stats[0].violation) =
                (true, with_violations.then(|| violation.into()));
            // Some acknowledgements are taken for lost.
            let mut answers_needed = if pace.random.random_ratio(1, 10) { 2 } else { 1 };
            while answers_needed > 0 {
                let channel = &mut channels[pace.random.random_range(0..self.replicas.len())];
                if pace.random.random_ratio(1, 20) {
                    *channel = channel.reconnected();
                }
                let mut client = StatsServiceClient::new(channel.clone());
                if let Ok(Ok(answer)) = timeout(CALL_TIMEOUT, client.report(batch.clone())).await {
                    self.duplicates.add(answer.get_ref().duplicate.into());
                    answers_needed -= 1;
                } else {
                    self.failed_calls.add(1);
                    pace.rest(50..250).await;
                }
            }
            let mut total = self.senders[sender].acknowledged.lock();
            total.evaluations += batch.stats.len() as u64;
            total.rules_applied += batch.stats.len() as u64 * batch.sequence;
            total.violations += u64::from(with_violations);
            self.batches.add(1);
        }
    }

    /// Where a replica's figures differ from what was acknowledged.
    pub async fn miscounts(&self) -> Vec<String> {
        let mut found = Vec::new();
        for replica in &self.replicas {
            for (index, sender) in self.senders.iter().enumerate() {
                let (policy, acknowledged) = (policy(index), *sender.acknowledged.lock());
                let stored = match self.stored(replica, &policy).await {
                    Ok(stored) if stored == acknowledged => continue,
                    Ok(stored) => format!("{stored:?}"),
                    Err(status) => format!("nothing ({})", status.message()),
                };
                let name = &replica.name;
                found.push(format!(
                    "{policy} on {name} has {stored}, and {acknowledged:?} was acknowledged"
                ));
            }
        }
        found
    }

    async fn stored(&self, replica: &Replica, policy: &str) -> Result<Total, Status> {
        let request = GetPolicyStatsRequest { policy: policy.into(), ..Default::default() };
        let mut client = StatsServiceClient::new(replica.channel(&self.reader));
        let stats = client.get_policy_stats(request).await?.into_inner().stats.unwrap();
        let total = stats.admission.unwrap().total.unwrap();
        let filter = Some(ViolationFilter { policy: Some(policy.into()), ..Default::default() });
        let mut client = ViolationServiceClient::new(replica.channel(&self.reader));
        let listed =
            client.list_violations(ListViolationsRequest { filter, ..Default::default() }).await?;
        let violations = listed.get_ref().violations.iter().map(|it| it.count).sum();
        Ok(Total {
            evaluations: total.evaluations(),
            rules_applied: total.rules_applied(),
            violations,
        })
    }
}
