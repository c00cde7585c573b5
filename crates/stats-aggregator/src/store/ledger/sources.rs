//! Commits what sources read, together with their baselines.

use purser_stats_core::{Lease, Micros, Note, Reading, Row, Statuses, Stored};

use super::Ledger;
use crate::store::StoreError;
use crate::store::database::{Deletion, Fault};

const MAX_NOTES: usize = 200_000;

impl Ledger {
    /// Returns how many rises were left out because another source speaks for their policy.
    pub(in crate::store) fn observe(
        &mut self,
        reading: &Reading,
        lease: Option<Lease>,
        now: Micros,
    ) -> Result<Result<u64, StoreError>, Fault> {
        if let Some(lease) = lease
            && !lease.is_ours(self.holder_of(lease)?.as_deref())?
        {
            return Ok(Err(StoreError::LeaseLost));
        }
        let mut account = reading.account(self.db.notes(&reading.note_keys())?, now)?;
        if account.too_large
            || account.new_notes > 0 && self.db.count_notes()? + account.new_notes > MAX_NOTES
        {
            return Ok(Err(StoreError::TooManyBaselines));
        }
        // A long round of scrapes keeps its lease for as long as it makes progress.
        lease.map(|lease| self.take_lease(lease, now)).transpose()?;
        self.fold_if_due(now)?;
        let (notes, shadowed) = (std::mem::take(&mut account.notes), account.shadowed);
        self.increases = reading.journal(account, &mut self.directory, now);
        self.write_journal(notes.iter().map(row), now)?;
        Ok(Ok(shadowed))
    }

    /// False while another replica holds it.
    pub(in crate::store) fn take_lease(
        &mut self,
        lease: Lease,
        now: Micros,
    ) -> Result<bool, Fault> {
        let Some(note) = lease.take(self.holder_of(lease)?.as_deref(), now)? else {
            return Ok(false);
        };
        self.db.put(&[row(&note)])?;
        Ok(true)
    }

    pub(in crate::store) fn forget_expired(&mut self, now: Micros) -> Result<(), Fault> {
        self.db.delete(Deletion::NotesExpiredBy(now))
    }

    pub(in crate::store) fn statuses(&mut self) -> Result<Statuses, Fault> {
        let stored = self.db.notes(&[Statuses::key()])?.pop().flatten();
        Ok(stored.as_deref().map(Statuses::from_bytes).transpose()?.unwrap_or_default())
    }

    pub(in crate::store) fn change_statuses<T>(
        &mut self,
        change: impl FnOnce(&mut Statuses) -> T,
    ) -> Result<T, Fault> {
        let before = self.statuses()?;
        let mut after = before.clone();
        let value = change(&mut after);
        if after != before {
            self.db.put(&[row(&after.to_note())])?;
        }
        Ok(value)
    }

    fn holder_of(&mut self, lease: Lease) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.db.notes(&[lease.key()])?.pop().flatten())
    }
}

fn row(note: &Note) -> Row<'_> {
    Row::Note { key: note.key, expires: note.expires, value: &note.value }
}
