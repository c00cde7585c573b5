//! Observed figures as they are committed. They come summed up, so their journal is a plain list.

use serde::{Deserialize, Serialize};

use crate::{Cause, Corrupt, PolicyId, Tally};

#[derive(Serialize, Deserialize)]
pub(crate) struct Increase {
    pub(crate) policy: PolicyId,
    pub(crate) cause: Cause,
    /// The policy did something, as opposed to merely existing.
    pub(crate) is_report: bool,
    pub(crate) tally: Tally,
}

impl Increase {
    pub(crate) fn quiet(policy: PolicyId, cause: Cause, tally: Tally) -> Self {
        Self { policy, cause, is_report: false, tally }
    }

    pub(crate) fn append_to(&self, journal: &mut Vec<u8>) {
        crate::encoding::append(self, journal);
    }

    pub(crate) fn take_from(journal: &mut &[u8]) -> Result<Self, Corrupt> {
        let increase;
        (increase, *journal) = postcard::take_from_bytes(journal)?;
        Ok(increase)
    }
}
