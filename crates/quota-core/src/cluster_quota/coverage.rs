//! Turns many namespace selectors into a few that match the same namespaces and never overlap, so
//! that the API server calls the webhook once for a request however many quotas cover it.

use std::collections::{BTreeMap, BTreeSet};

use super::limits::Enforcement;
use super::selector::{Expression, Operator, Selector};

/// Namespaces that quotas cover, with the strictest enforcement among those quotas.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub selector: Selector,
    pub enforcement: Enforcement,
}

/// Disjoint regions that cover exactly what the selectors do. `None` if it takes more than `most`.
pub fn partition(selectors: &[(&Selector, Enforcement)], most: usize) -> Option<Vec<Region>> {
    let mut regions = Vec::<(Conjunction, Enforcement)>::new();
    for enforcement in [Enforcement::Deny, Enforcement::Warn] {
        let these = selectors.iter().filter(|it| it.1 == enforcement);
        let mut merged = merge(these.filter_map(|it| Conjunction::of(it.0)).collect());
        // Later regions repeat the values of earlier ones, so the short ones come first.
        merged.sort_by_cached_key(Conjunction::size);
        for conjunction in merged {
            let mut pieces = vec![conjunction];
            for (earlier, _) in &regions {
                pieces = pieces.into_iter().flat_map(|piece| piece.without(earlier)).collect();
                if pieces.len() > most {
                    return None;
                }
            }
            regions.extend(pieces.into_iter().map(|piece| (piece, enforcement)));
            if regions.len() > most {
                return None;
            }
        }
    }
    let region =
        |(it, enforcement): (Conjunction, _)| Region { selector: it.selector(), enforcement };
    Some(regions.into_iter().map(region).collect())
}

/// Joins conjunctions that differ only in the values that they list for one key.
fn merge(mut all: BTreeSet<Conjunction>) -> Vec<Conjunction> {
    let mut values_by_key = BTreeMap::<String, BTreeSet<String>>::new();
    for (key, allowed) in all.iter().flat_map(|it| &it.0) {
        if let Allowed::Only(values) = allowed {
            values_by_key.entry(key.clone()).or_default().extend(values.iter().cloned());
        }
    }
    // The key with the most values joins the most conjunctions.
    let mut keys = Vec::from_iter(values_by_key.iter().map(|(key, it)| (it.len(), key)));
    keys.sort();
    for (_, key) in keys.into_iter().rev() {
        let lists_key = |it: &Conjunction| matches!(it.0.get(key), Some(Allowed::Only(_)));
        let mut groups = BTreeMap::<Conjunction, Values>::new();
        for mut rest in all.extract_if(.., lists_key) {
            if let Some(Allowed::Only(values)) = rest.0.remove(key) {
                groups.entry(rest).or_default().extend(values);
            }
        }
        all.extend(groups.into_iter().filter_map(|(rest, it)| rest.and(key, &Allowed::Only(it))));
    }
    all.into_iter().collect()
}

type Values = BTreeSet<String>;

/// What a selector allows for one label key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Allowed {
    Only(Values),
    Absent,
    AnyBut { values: Values, or_absent: bool },
}

impl Allowed {
    /// `None` if nothing is left.
    fn and(&self, other: &Self) -> Option<Self> {
        use Allowed::{Absent, AnyBut, Only};
        let only = |values: Values| (!values.is_empty()).then_some(Only(values));
        match (self, other) {
            (Only(these), Only(those)) => only(these & those),
            (Only(listed), AnyBut { values, .. }) | (AnyBut { values, .. }, Only(listed)) => {
                only(listed - values)
            }
            (Only(_), Absent) | (Absent, Only(_)) => None,
            (Absent, Absent) => Some(Absent),
            (Absent, AnyBut { or_absent, .. }) | (AnyBut { or_absent, .. }, Absent) => {
                or_absent.then_some(Absent)
            }
            (AnyBut { values, or_absent }, AnyBut { values: more, or_absent: also }) => {
                Some(AnyBut { values: values | more, or_absent: *or_absent && *also })
            }
        }
    }

    /// All the rest, in disjoint parts.
    fn complement(&self) -> Vec<Self> {
        match self.clone() {
            Self::Only(values) => vec![Self::AnyBut { values, or_absent: true }],
            Self::Absent => vec![Self::AnyBut { values: Values::new(), or_absent: false }],
            Self::AnyBut { values, or_absent } => {
                let listed = (!values.is_empty()).then_some(Self::Only(values));
                listed.into_iter().chain((!or_absent).then_some(Self::Absent)).collect()
            }
        }
    }

    fn expressions(self) -> Vec<(Operator, Values)> {
        match self {
            Self::Only(values) => vec![(Operator::In, values)],
            Self::Absent => vec![(Operator::DoesNotExist, Values::new())],
            Self::AnyBut { values, or_absent } => {
                let exists = (!or_absent).then_some((Operator::Exists, Values::new()));
                let unlisted = (!values.is_empty()).then_some((Operator::NotIn, values));
                exists.into_iter().chain(unlisted).collect()
            }
        }
    }
}

/// A selector with one entry for each key. It always matches some labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Conjunction(BTreeMap<String, Allowed>);

impl Conjunction {
    /// `None` for a selector that contradicts itself.
    fn of(selector: &Selector) -> Option<Self> {
        let exact = selector.match_labels.iter();
        let exact = exact.map(|(key, value)| (key, Allowed::Only([value.clone()].into())));
        let expressions = selector.match_expressions.iter().map(|it| {
            let values = it.values.iter().cloned().collect();
            let allowed = match it.operator {
                Operator::In => Allowed::Only(values),
                Operator::NotIn => Allowed::AnyBut { values, or_absent: true },
                Operator::Exists => Allowed::AnyBut { values: Values::new(), or_absent: false },
                Operator::DoesNotExist => Allowed::Absent,
            };
            (&it.key, allowed)
        });
        exact.chain(expressions).try_fold(Self::default(), |all, (key, it)| all.and(key, &it))
    }

    fn and(mut self, key: &str, allowed: &Allowed) -> Option<Self> {
        let anything = Allowed::AnyBut { values: Values::new(), or_absent: true };
        let both = self.0.get(key).unwrap_or(&anything).and(allowed)?;
        self.0.insert(key.into(), both);
        Some(self)
    }

    /// What this matches and `other` does not, in disjoint parts.
    fn without(self, other: &Self) -> Vec<Self> {
        let excludes = |(key, theirs)| self.0.get(key).is_some_and(|it| it.and(theirs).is_none());
        if other.0.iter().any(excludes) {
            return vec![self];
        }
        let (mut pieces, mut overlap) = (Vec::new(), self);
        for (key, allowed) in &other.0 {
            pieces
                .extend(allowed.complement().iter().filter_map(|it| overlap.clone().and(key, it)));
            let Some(narrower) = overlap.and(key, allowed) else { break };
            overlap = narrower;
        }
        pieces
    }

    fn size(&self) -> (usize, usize) {
        let values = self.0.values().map(|allowed| match allowed {
            Allowed::Only(values) | Allowed::AnyBut { values, .. } => values.len(),
            Allowed::Absent => 0,
        });
        (self.0.len(), values.sum())
    }

    fn selector(self) -> Selector {
        let expressions = self.0.into_iter().flat_map(|(key, allowed)| {
            allowed.expressions().into_iter().map(move |(operator, values)| Expression {
                key: key.clone(),
                operator,
                values: values.into_iter().collect(),
            })
        });
        Selector { match_expressions: expressions.collect(), ..Selector::default() }
    }
}
