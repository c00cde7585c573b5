//! Lets one of the replicas that share a store read a source.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::kv_entry::{KvEntry, KvKey, kv_key};
use super::{Source, collector};
use crate::{Corrupt, Micros, Stored};

/// One replica's wish to read one source of one cluster. All times are the store's.
#[derive(Clone, Copy, Debug)]
pub struct SourceLease {
    key: KvKey,
    replica: u64,
    term: Micros,
}

#[derive(Serialize, Deserialize)]
struct Holder {
    replica: u64,
    until: Micros,
}

impl Stored for Holder {}

impl SourceLease {
    pub fn new(cluster: &str, source: Source, replica: u64, term: Duration) -> Self {
        let key = kv_key(&[b"lease", cluster.as_bytes(), source.name().as_bytes()]);
        Self { key, replica, term: collector::micros(term) }
    }

    /// Taking this gives the lease up.
    #[must_use]
    pub fn released(self) -> Self {
        Self { term: 0, ..self }
    }

    pub fn key(self) -> KvKey {
        self.key
    }

    /// What to store to take or renew the lease; `None` while another replica holds it.
    pub fn take(self, stored: Option<&[u8]>, now: Micros) -> Result<Option<KvEntry>, Corrupt> {
        let holder = stored.map(Holder::from_bytes).transpose()?;
        if holder.is_some_and(|holder| holder.replica != self.replica && holder.until > now) {
            return Ok(None);
        }
        let until = now.saturating_add(self.term);
        let value = Holder { replica: self.replica, until }.to_bytes();
        Ok(Some(KvEntry { key: self.key, expires: until, value }))
    }

    /// Whether nobody else has taken it since. Otherwise a collection may be older than the
    /// baselines,
    /// and look like a reset.
    pub fn is_ours(self, stored: Option<&[u8]>) -> Result<bool, Corrupt> {
        let holder = stored.map(Holder::from_bytes).transpose()?;
        Ok(holder.is_some_and(|holder| holder.replica == self.replica))
    }
}
