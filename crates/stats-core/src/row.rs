//! What a store holds, whichever database keeps it. A backup is these rows.

use serde::{Deserialize, Serialize};

use crate::{Corrupt, Micros, NoteKey, Policy, PolicyId};

/// The order of the variants is stored in backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Row<'a> {
    Policy { id: PolicyId, policy: Policy },
    Sender { name: &'a str, sequences: &'a [u8] },
    Slot { place: Place, figures: &'a [u8] },
    Note { key: NoteKey, expires: Micros, value: &'a [u8] },
    Journal { time: Micros, stats: &'a [u8], increases: &'a [u8] },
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

    pub fn read_all(mut bytes: &'a [u8]) -> Result<Vec<Self>, Corrupt> {
        let mut rows = Vec::new();
        while !bytes.is_empty() {
            let row;
            (row, bytes) = postcard::take_from_bytes(bytes)?;
            rows.push(row);
        }
        Ok(rows)
    }
}
