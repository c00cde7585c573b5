//! The requests and limits of a whole pod.

use std::collections::{BTreeMap, HashMap};

use crate::model::pod::{Container, ContainerStatus, Pod};
use crate::model::{Requirements, ResourceList};
use crate::{Quantity, QuantityError};

type Amounts<'a> = BTreeMap<&'a str, Quantity>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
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
pub(super) fn pod_total(pod: &Pod, side: Side) -> Result<Amounts<'_>, QuantityError> {
    let mut total = containers_total(pod, side)?;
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
/// sidecars started before it.
fn containers_total(pod: &Pod, side: Side) -> Result<Amounts<'_>, QuantityError> {
    let resizes = Resizes::of(pod);
    let mut running = Amounts::new();
    for container in &pod.spec.containers {
        add(&mut running, &resizes.charged(container, side)?);
    }
    let (mut sidecars, mut init_peak) = (Amounts::new(), Amounts::new());
    for container in &pod.spec.init_containers {
        if container.restart_policy == "Always" {
            let sidecar = resizes.charged(container, side)?;
            add(&mut running, &sidecar);
            add(&mut sidecars, &sidecar);
        } else {
            let mut step = amounts(side.of(&container.resources))?;
            for (name, amount) in &mut step {
                *amount += sidecars.get(name).copied().unwrap_or_default();
            }
            raise(&mut init_peak, step);
        }
    }
    raise(&mut running, init_peak);
    Ok(running)
}

/// What the kubelet reports that it has given each container.
struct Resizes<'a> {
    statuses: HashMap<&'a str, (&'a Requirements, &'a ContainerStatus)>,
    infeasible: bool,
}

impl<'a> Resizes<'a> {
    fn of(pod: &'a Pod) -> Self {
        let status = &pod.status;
        let statuses = (status.container_statuses.iter())
            .chain(&status.init_container_statuses)
            .filter_map(|it| Some((it.name.as_str(), (it.resources.as_ref()?, it))));
        Self { statuses: statuses.collect(), infeasible: status.resize_is_infeasible() }
    }

    /// During a resize, the largest of what is wanted, allocated and in force.
    fn charged(&self, container: &'a Container, side: Side) -> Result<Amounts<'a>, QuantityError> {
        let mut charged = amounts(side.of(&container.resources))?;
        let Some((in_force, status)) = self.statuses.get(container.name.as_str()) else {
            return Ok(charged);
        };
        if self.infeasible {
            charged.clear();
        }
        raise(&mut charged, amounts(side.of(in_force))?);
        if side == Side::Requests {
            raise(&mut charged, amounts(&status.allocated_resources)?);
        }
        Ok(charged)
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
