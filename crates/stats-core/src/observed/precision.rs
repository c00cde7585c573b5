//! What each engine's figures can be trusted for.

use self::Precision::{AtLeast, AtMost, Estimate, Exact, Unavailable};
use super::Count;
use crate::{Engine, PolicyKey};

/// How a figure relates to the truth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    AtLeast,
    AtMost,
    /// An upper bound from which something is missing.
    Estimate,
    Unavailable,
}

impl Precision {
    pub(super) fn lacking_some(self) -> Self {
        match self {
            Exact => AtLeast,
            AtMost => Estimate,
            other => other,
        }
    }

    /// The precision of a quotient.
    pub(super) fn divided_by(self, divisor: Self) -> Self {
        match (self, divisor) {
            (Unavailable, _) | (_, Unavailable) => Unavailable,
            (Exact, Exact) => Exact,
            (Exact, AtMost) => AtLeast,
            _ => Estimate,
        }
    }
}

/// An engine's precision for each figure: evaluations, rules applied, blocked, warned, audited, errors,
/// failed open, and last the time.
#[derive(Clone, Copy)]
pub(super) struct Precisions([Precision; 8]);

impl Precisions {
    pub(super) const REPORTED: Self = Self([Exact, Exact, Exact, NO, NO, NO, NO, Exact]);

    pub(super) const NONE: Self = Self([NO; 8]);

    pub(super) fn observed(key: &PolicyKey) -> Self {
        Self(match Engine::named(&key.engine) {
            // Our own overflow entry, which mixes every kind.
            None => [Estimate, Estimate, Estimate, NO, NO, NO, NO, Estimate],
            // It may hold background scans, and what other entries hold too.
            Some(_) if key.is_overflow() => [AtMost, NO, NO, NO, NO, NO, NO, NO],
            // These count rules, of which a request may meet several.
            Some(Engine::Kyverno) => [AtMost, Exact, AtMost, NO, AtMost, AtMost, NO, Exact],
            // Warnings show as audits.
            Some(Engine::KyvernoValidating) => [Exact, NO, Exact, NO, AtMost, Exact, NO, Exact],
            // Before 1.19, the mutating and the validating webhook each record the same result.
            Some(Engine::KyvernoImageValidating) => {
                [AtMost, NO, AtMost, NO, AtMost, AtMost, NO, Exact]
            }
            // Errors are taken to block unless the policy is known to ignore them.
            Some(Engine::KyvernoMutating) => [Exact, NO, AtMost, NO, NO, Exact, NO, Exact],
            Some(Engine::KyvernoGenerating) => [Exact, NO, Exact, NO, NO, Exact, NO, Exact],
            // Only failed expressions are recorded, of which a request may have several.
            Some(Engine::ApiServer) => [NO, NO, AtMost, AtMost, AtMost, NO, AtMost, NO],
            // Each mutation is recorded, of which a request may meet several.
            Some(Engine::ApiServerMutating) => [AtMost, NO, AtMost, NO, NO, AtMost, AtMost, Exact],
            Some(Engine::ValidatingWebhook | Engine::MutatingWebhook) => {
                [Exact, NO, Exact, NO, NO, Exact, Exact, Exact]
            }
            Some(Engine::PodSecurity) => [Exact, NO, Exact, Exact, Exact, NO, NO, NO],
            // Events are merged and rate-limited.
            Some(Engine::Gatekeeper) => [NO, NO, AtLeast, AtLeast, AtLeast, NO, NO, NO],
        })
    }

    pub(super) fn of(self, count: Count) -> Precision {
        match count {
            Count::Passed | Count::Failed | Count::Skipped => self.0[Count::Evaluations as usize],
            other => self.0[other as usize],
        }
    }

    pub(super) fn of_time(self) -> Precision {
        self.0[7]
    }
}

const NO: Precision = Unavailable;
