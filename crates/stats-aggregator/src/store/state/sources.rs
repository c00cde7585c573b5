//! Commits what sources read, together with their baselines.

use purser_stats_core::{
    Deltas, KvEntry, KvKey, Micros, Row, Samples, SourceLease, Statuses, Stored,
};

use super::StoreState;
use crate::store::StoreError;
use crate::store::database::{DbError, Deletion, Keys};

const MAX_KV_ENTRIES: usize = 200_000;

type KvValues = Vec<Option<Vec<u8>>>;

impl StoreState {
    /// Returns how many increases were left out because another source speaks for their policy.
    pub(in crate::store) fn observe(
        &mut self,
        samples: &Samples,
        lease: Option<SourceLease>,
        now: Micros,
    ) -> Result<Result<u64, StoreError>, DbError> {
        if let Some(lease) = lease
            && !lease.is_ours(self.holder_of(lease)?.as_deref())?
        {
            return Ok(Err(StoreError::LeaseLost));
        }
        let mut deltas = self.deltas(samples, now)?;
        if deltas.too_large
            || deltas.new_kv_entries > 0
                && self.db.count_kv_entries()? + deltas.new_kv_entries > MAX_KV_ENTRIES
        {
            return Ok(Err(StoreError::TooManyBaselines));
        }
        // A long round of scrapes keeps its lease for as long as it makes progress.
        lease.map(|lease| self.take_lease(lease, now)).transpose()?;
        self.fold_if_due(now)?;
        let (kv_entries, shadowed) = (std::mem::take(&mut deltas.kv_entries), deltas.shadowed);
        self.increases = samples.journal(deltas, &mut self.registry, now);
        self.write_journal(kv_entries.iter().map(row), now)?;
        Ok(Ok(shadowed))
    }

    /// A damaged baseline is replaced, and nothing is counted until the next round.
    fn deltas<'a>(&mut self, samples: &'a Samples, now: Micros) -> Result<Deltas<'a>, DbError> {
        let keys = samples.kv_keys();
        let (stored, is_whole) = self.kv_values(&keys)?;
        let may_be_lost =
            stored.contains(&None) && self.damage(now)?.iter().any(|it| it.lacks_baselines(now));
        if let Some(mut deltas) = samples.deltas(stored, now).ok().filter(|_| is_whole) {
            may_be_lost.then(|| deltas.discard_rises());
            return Ok(deltas);
        }
        self.damage.note(
            &Row::KvEntry { key: KvKey::default(), expires: now, value: &[] },
            &self.registry,
        );
        let mut deltas = samples.deltas(vec![None; keys.len()], now)?;
        deltas.discard_rises();
        Ok(deltas)
    }

    /// The values in order, and whether none was left out as damaged.
    fn kv_values(&mut self, keys: &[KvKey]) -> Result<(KvValues, bool), DbError> {
        let (mut values, mut is_whole) = (vec![None; keys.len()], true);
        self.db.find(Keys::KvEntries(keys), &mut |at, row, is_intact| match row {
            Row::KvEntry { value, .. } if is_intact => values[at] = Some(value.into()),
            _ => is_whole = false,
        })?;
        Ok((values, is_whole))
    }

    /// False while another replica holds it.
    pub(in crate::store) fn take_lease(
        &mut self,
        lease: SourceLease,
        now: Micros,
    ) -> Result<bool, DbError> {
        let Some(kv_entry) = lease.take(self.holder_of(lease)?.as_deref(), now)? else {
            return Ok(false);
        };
        self.db.put(&[row(&kv_entry)])?;
        Ok(true)
    }

    pub(in crate::store) fn forget_expired(&mut self, now: Micros) -> Result<(), DbError> {
        self.db.delete(Deletion::KvEntriesExpiredBy(now))
    }

    pub(in crate::store) fn statuses(&mut self) -> Result<Statuses, DbError> {
        // Damaged statuses are no loss, since the next round writes them again.
        let stored = self.kv_values(&[Statuses::key()])?.0.pop().flatten();
        Ok(stored.and_then(|it| Statuses::from_bytes(&it).ok()).unwrap_or_default())
    }

    pub(in crate::store) fn change_statuses<T>(
        &mut self,
        change: impl FnOnce(&mut Statuses) -> T,
    ) -> Result<T, DbError> {
        let before = self.statuses()?;
        let mut after = before.clone();
        let value = change(&mut after);
        if after != before {
            self.db.put(&[row(&after.to_kv_entry())])?;
        }
        Ok(value)
    }

    fn holder_of(&mut self, lease: SourceLease) -> Result<Option<Vec<u8>>, DbError> {
        Ok(self.kv_values(&[lease.key()])?.0.pop().flatten())
    }
}

fn row(kv_entry: &KvEntry) -> Row<'_> {
    Row::KvEntry { key: kv_entry.key, expires: kv_entry.expires, value: &kv_entry.value }
}
