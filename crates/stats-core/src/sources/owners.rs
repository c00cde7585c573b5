//! Chooses one source for a policy that is both pushed and scraped.
//!
//! The first source to report a policy keeps it, until 90 s pass without a push, or three intervals and
//! 10 s without a scrape. The next leaves out any increase that the first may have counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Source;
use super::kv_entry::id_of;
use super::point::SeriesMapping;
use crate::window::MINUTE;
use crate::{Micros, Stored};

const KEPT_AFTER_LAPSE: Micros = 60 * MINUTE;

/// Which source counts each policy of one cluster.
///
/// A claim covers one cause and phase of a policy, since Kyverno's controllers
/// share the work that way and each can be set to push or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SourceOwners {
    owners: BTreeMap<u64, SourceOwner>,
    /// The latest `counted_by` among each source's claims that were forgotten.
    forgotten: BTreeMap<Source, Micros>,
}

impl Stored for SourceOwners {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SourceOwner {
    holder: Source,
    until: Micros,
    /// The holder has counted nothing later than this.
    counted_by: Micros,
    /// The `counted_by` of the previous owner.
    other_counted_by: Option<Micros>,
    /// The other source has been turned away.
    contested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ownership {
    Holds {
        /// The other source may have counted whatever happened before this.
        other_counted_by: Option<Micros>,
        /// This source has just taken over, and some of what it saw while it waited may be lost.
        has_gap: bool,
    },
    Shadowed,
}

impl Ownership {
    pub(super) const SOLE: Self = Self::Holds { other_counted_by: None, has_gap: false };
}

impl SourceOwners {
    pub(super) fn claim(
        &mut self,
        mapping: &SeriesMapping,
        source: Source,
        term: Micros,
        now: Micros,
    ) -> Ownership {
        let (policy, part) = (&mapping.policy, [mapping.cause as u8, mapping.phase as u8]);
        let id = id_of(&[policy.name.as_bytes(), policy.engine.as_bytes(), &part]);
        let of_others = self.forgotten.iter().filter(|(holder, _)| **holder != source);
        let fresh = SourceOwner {
            holder: source,
            until: now.saturating_add(term),
            // Renewing in steps spares most collections a write.
            counted_by: now.saturating_add(term / 4),
            other_counted_by: of_others.map(|(_, counted_by)| *counted_by).max(),
            contested: false,
        };
        let claim = self.owners.entry(id).or_insert_with(|| fresh.clone());
        let mut has_gap = false;
        if claim.holder == source {
            if now > claim.counted_by {
                (claim.until, claim.counted_by) = (fresh.until, fresh.counted_by);
            }
        } else if claim.until > now {
            claim.contested = true;
            return Ownership::Shadowed;
        } else {
            has_gap = claim.contested;
            *claim = SourceOwner { other_counted_by: Some(claim.counted_by), ..fresh };
        }
        Ownership::Holds { other_counted_by: claim.other_counted_by, has_gap }
    }

    pub(super) fn forget_lapsed(&mut self, now: Micros) {
        for (_, claim) in self.owners.extract_if(.., |_, it| it.until <= now - KEPT_AFTER_LAPSE) {
            let latest = self.forgotten.entry(claim.holder).or_default();
            *latest = claim.counted_by.max(*latest);
        }
    }
}
