//! Commits what sources read, together with their baselines.

use purser_stats_core::{Lease, Micros, Note, Reading, Row};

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

    fn holder_of(&mut self, lease: Lease) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.db.notes(&[lease.key()])?.pop().flatten())
    }
}

fn row(note: &Note) -> Row<'_> {
    Row::Note { key: note.key, expires: note.expires, value: &note.value }
}
