//! Limits that have pods wait, and budgets of hours.

use crate::cluster_quota::QueueSettings;
use crate::fit::Fit;
use crate::fit::demand::Demand;
use crate::fit::limits::{Bound, Limit};

/// Whether all that a limit could stop would wait, and not be refused. One pod that cannot wait may find
/// the limit filled by those that can, so then all are judged as under Deny.
pub(super) fn only_delays(limit: &Limit, demands: &[(usize, &Demand<'_>)]) -> bool {
    let measure = &limit.measure;
    let can_wait = |Demand { unit, .. }: &Demand<'_>| {
        let is_of_pod = unit
            .parts
            .iter()
            .skip(1)
            .all(|it| !(measure.counts(&it.0) && measure.amount(&it.1).is_positive()));
        let fits_alone = limit.bound != Bound::Amount || unit.amount(measure) <= limit.hard;
        unit.kind() == measure.kind() && !unit.is_pinned && is_of_pod && fits_alone
    };
    let drawing =
        || demands.iter().map(|it| it.1).filter(|it| it.unit.amount(measure).is_positive());
    let waiting = drawing().fold(limit.queue.map_or(0, |it| it.waiting_pods as u64), |sum, it| {
        sum.saturating_add(it.count)
    });
    measure.spares_waiting()
        && drawing().all(can_wait)
        && waiting <= QueueSettings::default().max_waiting as u64
        && demands
            .iter()
            .all(|(_, it)| !it.unit.omits(measure) && it.uncertain(measure).next().is_none())
}

/// Hours are judged as they stand: either some remain, or no new pod may use the resource.
pub(super) fn judge_hours(limit: &Limit, demands: &[(usize, &Demand<'_>)], fit: &mut Fit) {
    for (_, demand) in demands {
        let started = demand.current.iter().filter(|it| !it.usage.attributes.waiting).count();
        let creates =
            demand.count > started as u64 && demand.unit.amount(&limit.measure).is_positive();
        let uncertain = demand.uncertain(&limit.measure).next();
        match (&limit.doubt, &limit.bound, uncertain) {
            (Some(why), _, uncertain) if creates || uncertain.is_some() => fit.doubt("", why),
            (_, Bound::SpentHours(words), _) if creates => {
                let message =
                    format!("{} needs new pods, and {} {words}", demand.source, limit.title());
                fit.refuse(
                    limit.title(),
                    message,
                    "wait for the next period, or have the budget raised",
                );
            }
            (_, Bound::SpentHours(_), Some(it)) => fit.doubt(it.source, it.reason),
            _ => {}
        }
    }
}
