//! Probes every process as a kubelet would, but forgives no failure.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;

use crate::fleet::Replicas;
use crate::load::Count;
use crate::replica::Replica;

pub struct Restarts {
    replicas: Vec<Arc<Replica>>,
    /// The first cause for each replica.
    causes: watch::Sender<BTreeMap<String, String>>,
    pub probes: Count,
}

impl Restarts {
    pub fn watch(replicas: &Replicas) -> Arc<Self> {
        let (causes, probes) = Default::default();
        let restarts =
            Arc::new(Self { replicas: replicas.all().cloned().collect(), causes, probes });
        for replica in replicas.all() {
            tokio::spawn(restarts.clone().keep_probing(replica.clone()));
        }
        restarts
    }

    /// Resolves at the first, after which the faults would only wait in vain.
    pub async fn first(&self) {
        let _ = self.causes.subscribe().wait_for(|causes| !causes.is_empty()).await;
    }

    pub async fn until_now(&self) -> Vec<String> {
        join_all(self.replicas.iter().map(|replica| self.probe(replica))).await;
        self.causes.borrow().iter().map(|(name, cause)| format!("{name} {cause}")).collect()
    }

    async fn keep_probing(self: Arc<Self>, replica: Arc<Replica>) {
        loop {
            self.probe(&replica).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn probe(&self, replica: &Replica) {
        self.probes.add(1);
        if let Some(cause) = replica.cause_for_restart().await {
            self.causes.send_modify(|all| _ = all.entry(replica.name.clone()).or_insert(cause));
        }
    }
}
