//! The order of a list, and a position in it that stays meaningful while policies come and go.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Figures, PolicyKey, Stored};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Name,
    Slowest,
    MostBlocking,
}

/// Sorts by score, highest first, then by name and engine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    score: Reverse<u128>,
    pub key: Arc<PolicyKey>,
}

impl Stored for Rank {}

impl Order {
    /// A policy with no figures ranks last.
    pub fn rank(self, key: Arc<PolicyKey>, figures: Option<&Figures>) -> Rank {
        let score = figures.map_or(0, |figures| match self {
            Self::Name => 0,
            Self::MostBlocking => figures.blocked.into(),
            Self::Slowest => {
                let time: u128 = figures.phases.iter().map(|latency| latency.sum).sum();
                time.checked_div(figures.evaluations().into()).unwrap_or(0)
            }
        });
        Rank { score: Reverse(score), key }
    }
}
