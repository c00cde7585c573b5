//! Which demands draw on one limit, and by how much.

use super::levels::{Amounts, Levels};
use crate::evaluators::PODS;
use crate::fit::demand::{Demand, Unit, Unknown, Way};
use crate::fit::limits::Limit;
use crate::fit::{Snapshot, Stored};
use crate::{Measure, Quantity};

/// One demand on one limit.
pub(super) struct Draw<'a> {
    /// The demand's position among all demands.
    pub(super) index: usize,
    pub(super) demand: &'a Demand<'a>,
    pub(super) amounts: Amounts,
    pub(super) levels: Levels,
}

/// A demand whose effect on a limit is not known.
pub(super) struct Uncertain<'a> {
    pub(super) source: &'a str,
    pub(super) reason: &'a str,
    /// `None` if there is no bound.
    pub(super) at_most: Option<Quantity>,
}

impl Unit {
    pub(in crate::fit) fn amount(&self, measure: &Measure) -> Quantity {
        self.parts.iter().filter(|it| measure.counts(&it.0)).map(|it| measure.amount(&it.1)).sum()
    }

    /// Whether a quota with this measure would refuse the pod for leaving it out.
    pub(in crate::fit) fn omits(&self, measure: &Measure) -> bool {
        self.unspecified.contains(&measure.key())
            && self.parts.first().is_some_and(|it| measure.covers(&it.1.attributes))
    }

    /// Whether the class that decides if the measure counts the unit is not known.
    pub(super) fn lacks_class_for(&self, measure: &Measure) -> bool {
        self.unknowns.iter().any(|(unknown, _)| match unknown {
            Unknown::PriorityClass => {
                measure.has_scope("PriorityClass") && *measure.kind() == *PODS
            }
            Unknown::StorageClass => measure.is_of_storage_class(),
            _ => false,
        })
    }

    /// What it adds if it is of the measure's class.
    fn amount_in_any_class(&self, measure: &Measure) -> Quantity {
        let key = match measure.key().rsplit_once(".storageclass.storage.k8s.io/") {
            Some((_, "persistentvolumeclaims")) => "count/persistentvolumeclaims",
            Some((_, key)) => key,
            None => measure.key(),
        };
        self.parts.iter().map(|it| it.1.usage.get(key)).sum()
    }
}

impl<'a> Draw<'a> {
    /// `None` if the limit counts none of the demand's objects, old or new.
    pub(super) fn of(
        index: usize,
        demand: &'a Demand<'a>,
        limit: &Limit,
        snapshot: &Snapshot,
    ) -> Option<Self> {
        let (measure, kind) = (&limit.measure, demand.unit.kind());
        let may_count = measure.counts(kind) || *kind == *PODS && measure.kind().is_claims();
        if !may_count || demand.unit.lacks_class_for(measure) {
            return None;
        }
        let each = |objects: &[&Stored]| {
            Vec::from_iter(
                objects.iter().map(|it| snapshot.amount(measure, &demand.namespace, kind, it)),
            )
        };
        let condemned =
            if let Way::InOrder(condemned) = &demand.way { each(condemned) } else { Vec::new() };
        let amounts = Amounts {
            new: demand.unit.amount(measure),
            count: demand.count,
            current: each(&demand.current),
            old: each(&demand.old),
            terminating: each(&demand.terminating).into_iter().sum(),
            condemned: condemned.into_iter().sum(),
            more_old: (0, demand.old_unit().map(|it| it.amount(measure)).unwrap_or_default()),
        };
        let levels = amounts.clone().levels(&demand.way);
        let is_counted =
            [amounts.new, amounts.more_old.1, levels.now].iter().any(|it| it.is_positive());
        is_counted.then_some(Self { index, demand, amounts, levels })
    }
}

impl Demand<'_> {
    pub(super) fn old_unit(&self) -> Option<&Unit> {
        if let Way::Rolling { old_unit, .. } = &self.way { old_unit.as_ref() } else { None }
    }

    pub(super) fn uncertain(&self, measure: &Measure) -> impl Iterator<Item = Uncertain<'_>> {
        let (unit, is_of_pods) = (&self.unit, *measure.kind() == *PODS);
        let created = self.count.saturating_sub(self.current.len() as u64);
        unit.unknowns.iter().filter_map(move |(unknown, reason)| {
            let (matters, is_bounded) = match unknown {
                Unknown::Count => {
                    (unit.amount(measure).is_positive() || unit.lacks_class_for(measure), false)
                }
                Unknown::Size => (
                    is_of_pods
                        && measure.key().contains('.')
                        && (created > 0 || unit.parts.is_empty()),
                    false,
                ),
                Unknown::Devices => (
                    created > 0 && (measure.kind().is_resource_claims() || measure.counts_claims()),
                    false,
                ),
                Unknown::Everything => (is_of_pods || measure.kind().is_claims(), false),
                Unknown::PriorityClass | Unknown::StorageClass => {
                    let is_its_class = (*unknown == Unknown::PriorityClass) == is_of_pods;
                    (
                        is_its_class && unit.lacks_class_for(measure),
                        !unit.unspecified.contains(&measure.key()),
                    )
                }
            };
            let at_most = is_bounded.then(|| unit.amount_in_any_class(measure).times(created));
            (matters && at_most != Some(Quantity::ZERO)).then_some(Uncertain {
                source: &self.source,
                reason,
                at_most,
            })
        })
    }
}
