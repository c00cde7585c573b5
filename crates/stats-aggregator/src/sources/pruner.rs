//! Starts the policies that exist at zero, and retires those that are gone.
//!
//! Nothing is retired while the policies cannot be listed. Nor is a name that ends in `.static.k8s.io`,
//! which the API server loads from a file.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use purser_stats_core::{Collector, Engine, KnownPolicies, PolicyKey};

use super::SourceSink;
use crate::store::StoreError;

pub(super) struct PolicyPruner {
    grace: Duration,
    /// Since when each policy is gone. It is not stored, so a restart only makes the grace longer.
    absent_since: HashMap<Arc<PolicyKey>, Instant>,
}

impl PolicyPruner {
    pub(super) fn new(grace: Duration) -> Self {
        Self { grace, absent_since: HashMap::new() }
    }

    /// A zero is only true if the source answers, so nothing is started unless `is_heard`.
    pub(super) async fn reconcile(
        &mut self,
        sink: &SourceSink,
        known: &KnownPolicies,
        is_heard: bool,
    ) -> Result<(), StoreError> {
        let stored = sink.store.policies().await?.into_iter().map(|policy| policy.key);
        let stored: HashSet<_> = stored.filter(|key| is_ours(sink, key)).collect();

        let new: Vec<_> = known.keys().filter(|key| !stored.contains(*key)).cloned().collect();
        if is_heard && !new.is_empty() {
            let declare = move |collector: &mut Collector<'_>| {
                new.into_iter().for_each(|key| collector.declare(key));
                Ok::<_, Infallible>(())
            };
            let Ok(_) = sink.commit(declare).await?;
        }

        let before = std::mem::take(&mut self.absent_since);
        let absent = stored.into_iter().filter(|key| !known.contains_key(key) && !is_static(key));
        let since = |key: &Arc<PolicyKey>| before.get(key).copied().unwrap_or_else(Instant::now);
        self.absent_since = absent.map(|key| (key.clone(), since(&key))).collect();
        for (key, since) in &self.absent_since {
            if since.elapsed() >= self.grace && sink.store.retire(key.clone(), self.grace).await? {
                tracing::info!(policy = ?key.name, engine = ?key.engine, "retired a deleted policy");
                sink.metrics.retired.inc();
            }
        }
        Ok(())
    }

    /// After a time in which we did not look, a policy may have come back and gone again.
    pub(super) fn forget(&mut self) {
        self.absent_since.clear();
    }
}

fn is_ours(sink: &SourceSink, key: &PolicyKey) -> bool {
    *key.cluster == *sink.cluster
        && !key.is_overflow()
        && Engine::named(&key.engine).is_some_and(|engine| sink.source.speaks_for(engine))
}

fn is_static(key: &PolicyKey) -> bool {
    Engine::named(&key.engine).is_some_and(|engine| engine.is_static(&key.name))
}
