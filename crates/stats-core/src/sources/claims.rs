//! Chooses one source for a policy that is both pushed and scraped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Source;
use super::note::id_of;
use super::point::Meaning;
use crate::window::MINUTE;
use crate::{Micros, Stored};

const KEPT_AFTER_LAPSE: Micros = 60 * MINUTE;

/// One cluster's. A claim covers one cause and phase of a policy, since Kyverno's controllers
/// share the work that way and each can be set to push or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claims(BTreeMap<u64, Claim>);

impl Stored for Claims {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Claim {
    holder: Source,
    until: Micros,
    /// The other source has been turned away.
    contested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Holds,
    /// It now holds, and some of what it saw while it waited may have been seen by nobody else.
    TakesOver,
    Shadowed,
}

impl Claims {
    pub(super) fn claim(
        &mut self,
        meaning: &Meaning,
        source: Source,
        term: Micros,
        now: Micros,
    ) -> Standing {
        let (policy, part) = (&meaning.policy, [meaning.cause as u8, meaning.phase as u8]);
        let id = id_of(&[policy.name.as_bytes(), policy.engine.as_bytes(), &part]);
        let fresh = Claim { holder: source, until: now.saturating_add(term), contested: false };
        let claim = self.0.entry(id).or_insert_with(|| fresh.clone());
        if claim.holder == source {
            // Renewing in steps spares most readings a write.
            if fresh.until.saturating_sub(claim.until) > term / 4 {
                claim.until = fresh.until;
            }
            Standing::Holds
        } else if claim.until > now {
            claim.contested = true;
            Standing::Shadowed
        } else if std::mem::replace(claim, fresh).contested {
            Standing::TakesOver
        } else {
            Standing::Holds
        }
    }

    pub(super) fn forget_lapsed(&mut self, now: Micros) {
        self.0.retain(|_, claim| claim.until > now - KEPT_AFTER_LAPSE);
    }
}
