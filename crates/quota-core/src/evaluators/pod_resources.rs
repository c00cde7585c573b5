//! The requests and limits of a whole pod.
//!
//! A pod uses the larger of all containers with sidecars, and each init container with the sidecars
//! before it. Pod-level values replace that total, and overhead is added. During a resize the largest
//! of the wanted, allocated and running values counts, without the wanted one if it is infeasible. The
//! stock controller of 1.30 ignores the values in the status.

use std::collections::{BTreeMap, HashMap};

use crate::model::pod::{Container, ContainerStatus, Pod};
use crate::model::{Requirements, ResourceList};
use crate::{Quantity, QuantityError, Rules};

type Amounts<'a> = BTreeMap<&'a str, Quantity>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Requests,
    Limits,
}

impl Side {
    fn of(self, requirements: &Requirements) -> &ResourceList {
        match self {
            Self::Requests => &requirements.requests,
            Self::Limits => &requirements.limits,
        }
    }
}

/// The containers' total, replaced by pod-level values where there are any, plus overhead.
pub(crate) fn pod_total(pod: &Pod, side: Side, rules: Rules) -> Result<Amounts<'_>, QuantityError> {
    let resizes = Resizes::of(pod, side);
    let mut total = if rules.compares_pod_sums {
        resizes.largest_sum()?
    } else {
        containers_total(pod, |container, is_lasting| resizes.largest(container, is_lasting))?
    };
    for (name, amount) in amounts(side.of(&pod.spec.resources))? {
        if matches!(name, "cpu" | "memory") || name.starts_with("hugepages-") {
            total.insert(name, amount);
        }
    }
    let mut overhead = amounts(&pod.spec.overhead)?;
    if side == Side::Limits {
        // No limit stays no limit.
        overhead.retain(|name, _| total.get(name).is_some_and(|limit| !limit.is_zero()));
    }
    add(&mut total, &overhead);
    Ok(total)
}

/// The most that runs at once: all containers and sidecars, or an init container with the
/// sidecars started before it. `amounts_of` is told whether its container lasts as long as the pod.
fn containers_total<'a>(
    pod: &'a Pod,
    amounts_of: impl Fn(&'a Container, bool) -> Result<Amounts<'a>, QuantityError>,
) -> Result<Amounts<'a>, QuantityError> {
    let mut running = Amounts::new();
    for container in &pod.spec.containers {
        add(&mut running, &amounts_of(container, true)?);
    }
    let (mut sidecars, mut init_peak) = (Amounts::new(), Amounts::new());
    for container in &pod.spec.init_containers {
        let is_sidecar = container.restart_policy == "Always";
        let mut step = amounts_of(container, is_sidecar)?;
        if is_sidecar {
            add(&mut running, &step);
            add(&mut sidecars, &step);
        } else {
            for (name, amount) in &mut step {
                *amount += sidecars.get(name).copied().unwrap_or_default();
            }
            raise(&mut init_peak, step);
        }
    }
    raise(&mut running, init_peak);
    Ok(running)
}

/// During a resize a container has three sizes: wanted, allocated by the kubelet, and in force.
struct Resizes<'a> {
    pod: &'a Pod,
    side: Side,
    statuses: HashMap<&'a str, &'a ContainerStatus>,
    infeasible: bool,
}

impl<'a> Resizes<'a> {
    fn of(pod: &'a Pod, side: Side) -> Self {
        let status = &pod.status;
        let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        let statuses = statuses.map(|it| (it.name.as_str(), it)).collect();
        Self { pod, side, statuses, infeasible: status.resize_is_infeasible() }
    }

    fn wanted(&self, container: &'a Container) -> &'a ResourceList {
        self.side.of(&container.resources)
    }

    /// Only requests are allocated.
    fn allocated(&self, container: &Container) -> Option<&'a ResourceList> {
        let status = self.statuses.get(container.name.as_str());
        status.filter(|_| self.side == Side::Requests).map(|it| &it.allocated_resources)
    }

    fn in_force(&self, container: &Container) -> Option<&'a ResourceList> {
        Some(self.side.of(self.statuses.get(container.name.as_str())?.resources.as_ref()?))
    }

    /// The largest of one container's sizes.
    fn largest(
        &self,
        container: &'a Container,
        is_lasting: bool,
    ) -> Result<Amounts<'a>, QuantityError> {
        let mut largest = amounts(self.wanted(container))?;
        let Some(in_force) = self.in_force(container).filter(|_| is_lasting) else {
            return Ok(largest);
        };
        if self.infeasible {
            largest.clear();
        }
        for size in [in_force].into_iter().chain(self.allocated(container)) {
            raise(&mut largest, amounts(size)?);
        }
        Ok(largest)
    }

    /// The largest of the pod's three sums. A size that is not reported is the one before it.
    fn largest_sum(&self) -> Result<Amounts<'a>, QuantityError> {
        let mut largest = Amounts::new();
        for stage in 0..3 {
            let size = |container, _| {
                let wanted = Some(self.wanted(container)).filter(|_| !self.infeasible);
                let sizes = [wanted, self.allocated(container), self.in_force(container)];
                let size = sizes[..=stage].iter().flatten().rfind(|it| !it.is_empty());
                size.copied().map_or_else(|| Ok(Amounts::new()), amounts)
            };
            raise(&mut largest, containers_total(self.pod, size)?);
        }
        Ok(largest)
    }
}

fn amounts(list: &ResourceList) -> Result<Amounts<'_>, QuantityError> {
    let mut amounts = Amounts::new();
    for (name, amount) in list {
        amounts.insert(name, amount.value()?);
    }
    Ok(amounts)
}

fn add<'a>(total: &mut Amounts<'a>, more: &Amounts<'a>) {
    for (name, amount) in more {
        *total.entry(name).or_default() += *amount;
    }
}

fn raise<'a>(peak: &mut Amounts<'a>, other: Amounts<'a>) {
    for (name, amount) in other {
        let held = peak.entry(name).or_default();
        if amount > *held {
            *held = amount;
        }
    }
}
