//! What a store holds, whichever database keeps it. A backup is these rows.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::history::Record;
use crate::{Corrupt, KvKey, Micros, Policy, PolicyId};

/// The order of the variants is stored in backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Row<'a> {
    Policy { id: PolicyId, policy: Policy },
    Sender { name: &'a str, sequences: &'a [u8] },
    Slot { place: Place, figures: &'a [u8] },
    KvEntry { key: KvKey, expires: Micros, value: &'a [u8] },
    Journal { time: Micros, stats: &'a [u8], increases: &'a [u8] },
    Record(Cow<'a, Record>),
}

/// One policy's figures for one cause in one [`Slot`](crate::Slot).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub position: u8,
    pub policy: PolicyId,
    pub cause: u8,
    pub start: Micros,
}

impl Place {
    pub fn new(slot: crate::Slot, policy: PolicyId, cause: crate::Cause) -> Self {
        Self { position: slot.position, policy, cause: cause as u8, start: slot.start }
    }
}

impl<'a> Row<'a> {
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        crate::encoding::append(self, bytes);
    }

    /// Covers the key too, so that a value cannot pass for another row's.
    pub fn checksum(&self) -> u32 {
        let (mut sum, mut head) = (crc32fast::Hasher::new(), Vec::new());
        if let Self::Record(record) = self {
            let Record { kind, id, first, last, owner, tags, value } = &**record;
            crate::encoding::append(&(kind, id, first, last, owner, tags), &mut head);
            sum.update(value);
        } else if let Self::Journal { time, stats, increases } = self {
            crate::encoding::append(&(time, stats.len()), &mut head);
            [stats, increases].iter().for_each(|bytes| sum.update(bytes));
        } else {
            self.append_to(&mut head);
        }
        sum.update(&head);
        sum.finalize()
    }

    /// The rows that [`append_to`](Self::append_to) wrote. Stop at the first error.
    pub fn each_in(mut bytes: &'a [u8]) -> impl Iterator<Item = Result<Self, Corrupt>> {
        std::iter::from_fn(move || {
            (!bytes.is_empty()).then(|| {
                let row;
                (row, bytes) = postcard::take_from_bytes(bytes)?;
                Ok(row)
            })
        })
    }
}
