//! The defaults and the bounds of a namespace's LimitRanges.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::evaluators::pod_resources::{Side, pod_total};
use crate::fit::manifest::Problem;
use crate::fit::{Applied, Fit, ManifestError};
use crate::model::pod::{Pod, PodSpec};
use crate::model::{Requirements, ResourceList};
use crate::{Quantity, QuantityError, Rules};

/// The defaults of a namespace are copied into each of its containers, and its bounds checked for each.
const MAX_DEFAULTS: usize = 64;
const MAX_DEFAULT_BYTES: usize = 4096;
const MAX_BOUNDS: usize = 256;

type Values<'a> = BTreeMap<&'a str, Quantity>;

#[derive(Default)]
pub(in crate::fit) struct LimitRanges {
    /// Each item of each LimitRange, with the title of that range.
    items: Vec<(String, RangeItem)>,
    defaults: Requirements,
    /// Resources for which two ranges give other defaults. Admission takes either.
    disputed: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RangeItem {
    r#type: String,
    default: ResourceList,
    default_request: ResourceList,
    max: ResourceList,
    min: ResourceList,
    max_limit_request_ratio: ResourceList,
}

impl LimitRanges {
    pub(in crate::fit) fn of(
        applied: Applied<'_>,
        namespace: &str,
        fit: &mut Fit,
    ) -> Result<Self, ManifestError> {
        let merged = applied.merged(("", "LimitRange", "limitranges"), namespace);
        merged.unreadable.into_iter().for_each(|why| fit.doubt("", why));
        let mut ranges = Self::default();
        for (name, range) in merged.objects {
            let blame =
                |problem: Problem| ManifestError::new(&format!("LimitRange/{name}"), problem);
            let items = Option::<Vec<RangeItem>>::deserialize(&range["spec"]["limits"])
                .map_err(|it| blame(it.into()))?;
            for item in items.unwrap_or_default() {
                ranges.add(format!("LimitRange {namespace}/{name}"), item).map_err(blame)?;
            }
        }
        Ok(ranges)
    }

    fn add(&mut self, title: String, item: RangeItem) -> Result<(), Problem> {
        let mut own = Requirements::default();
        if item.r#type == "Container" {
            // A stored LimitRange has these gaps filled already; one in a manifest may not.
            [&item.default, &item.max].into_iter().for_each(|it| fill(&mut own.limits, it));
            [&item.default_request, &own.limits, &item.min]
                .into_iter()
                .for_each(|it| fill(&mut own.requests, it));
        }
        for (all, own) in
            [(&mut self.defaults.requests, &own.requests), (&mut self.defaults.limits, &own.limits)]
        {
            let differing = own.iter().filter(|(name, it)| {
                all.get(*name).is_some_and(|other| other.value().ok() != it.value().ok())
            });
            self.disputed.extend(differing.map(|it| it.0.clone()));
            fill(all, own);
        }
        self.items.push((title, item));
        let defaults = || self.defaults.requests.iter().chain(&self.defaults.limits);
        let bounds = self
            .items
            .iter()
            .map(|(_, it)| 1 + it.min.len() + it.max.len() + it.max_limit_request_ratio.len());
        [
            (defaults().count(), MAX_DEFAULTS, "default requests and limits in its namespace"),
            (
                defaults().map(|(name, it)| name.len() + it.text.len()).sum(),
                MAX_DEFAULT_BYTES,
                "bytes of defaults in its namespace",
            ),
            (bounds.sum(), MAX_BOUNDS, "bounds in its namespace"),
        ]
        .into_iter()
        .try_for_each(|(count, most, what)| {
            (count <= most).then_some(()).ok_or(Problem::TooMany { most, what })
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Fills in what the API server would. Returns a resource whose default is in dispute, if one is used.
    pub(in crate::fit) fn complete(&self, pod: &mut PodSpec) -> Option<&String> {
        for container in pod.containers.iter_mut().chain(&mut pod.init_containers) {
            let Requirements { limits, requests } = &mut container.resources;
            fill(requests, limits);
        }
        // A pod-level limit stands in for the request only where no container has one.
        let mut limits = pod.resources.limits.clone();
        limits.retain(|name, _| {
            !pod.all_containers().any(|it| it.resources.requests.contains_key(name))
        });
        fill(&mut pod.resources.requests, &limits);
        let disputed = self
            .disputed
            .iter()
            .find(|name| pod.all_containers().any(|it| !it.resources.limits.contains_key(*name)));
        for container in pod.containers.iter_mut().chain(&mut pod.init_containers) {
            fill(&mut container.resources.requests, &self.defaults.requests);
            fill(&mut container.resources.limits, &self.defaults.limits);
        }
        disputed
    }

    /// Checks a pod that has its defaults, and no overhead yet.
    pub(super) fn check_pod(
        &self,
        source: &str,
        pod: &Pod,
        fit: &mut Fit,
    ) -> Result<(), QuantityError> {
        for container in pod.spec.all_containers() {
            let subject = format!("{source}: container {:.63}", container.name);
            let (requests, limits) =
                (values(&container.resources.requests)?, values(&container.resources.limits)?);
            self.check("Container", &subject, &requests, &limits, fit)?;
            for (name, request) in &requests {
                let Some(limit) = limits.get(name).filter(|it| request > it) else { continue };
                let giver = self.items.iter().find(|(_, it)| {
                    it.default
                        .get(*name)
                        .or(it.max.get(*name))
                        .is_some_and(|it| it.value().ok() == Some(*limit))
                });
                let whose =
                    giver.map_or("its limit".into(), |it| format!("the default limit of {}", it.0));
                let message = format!(
                    "{subject} requests {request} of {name}, which is above {whose}, {limit}"
                );
                let remedy = format!(
                    "give the container a {name} limit of at least {request}, or request less"
                );
                fit.refuse(giver.map_or("validation", |it| &it.0), message, remedy);
            }
        }
        let [requests, limits] =
            [Side::Requests, Side::Limits].map(|it| pod_total(pod, it, Rules::default()));
        self.check("Pod", &format!("{source}: the pod"), &requests?, &limits?, fit)
    }

    pub(super) fn check_claim(
        &self,
        source: &str,
        storage: Quantity,
        fit: &mut Fit,
    ) -> Result<(), QuantityError> {
        // A claim has no limit, so its request stands for both.
        let size = Values::from([("storage", storage)]);
        self.check("PersistentVolumeClaim", &format!("{source}: the claim"), &size, &size, fit)
    }

    fn check(
        &self,
        type_: &str,
        subject: &str,
        requests: &Values<'_>,
        limits: &Values<'_>,
        fit: &mut Fit,
    ) -> Result<(), QuantityError> {
        for (title, item) in self.items.iter().filter(|it| it.1.r#type == type_) {
            let mut refuse = |has: String, bound: String, remedy: String| {
                fit.refuse(title, format!("{subject} has {has}, and {title} sets {bound}"), remedy);
            };
            for (name, min) in values(&item.min)? {
                if let Some(has) =
                    outside(name, ("request", requests), ("limit", limits), |it| it < min)
                {
                    refuse(
                        has,
                        format!("a minimum of {min}"),
                        format!("request at least {min} of {name}"),
                    );
                }
            }
            for (name, max) in values(&item.max)? {
                let first = if type_ == "PersistentVolumeClaim" { "request" } else { "limit" };
                if let Some(has) =
                    outside(name, (first, limits), ("request", requests), |it| it > max)
                {
                    refuse(
                        has,
                        format!("a maximum of {max}"),
                        format!("set a {name} {first} of at most {max}"),
                    );
                }
            }
            for (name, ratio) in values(&item.max_limit_request_ratio)? {
                let [request, limit] =
                    [requests, limits].map(|it| it.get(name).copied().unwrap_or_default());
                // In floating point, as admission does it.
                let given = limit.milli() as f64 / request.milli() as f64 * 1000.0;
                if request.is_zero() || limit.is_zero() || given > ratio.milli() as f64 {
                    let remedy =
                        format!("set a {name} request, and a limit of at most {ratio} times that");
                    refuse(
                        format!("a {name} limit of {limit} for a request of {request}"),
                        format!("a ratio of at most {ratio}"),
                        remedy,
                    );
                }
            }
        }
        Ok(())
    }
}

/// What breaks a bound: a value that is `needed` and missing, or either value if it `is_outside`.
fn outside(
    name: &str,
    needed: (&str, &Values<'_>),
    other: (&str, &Values<'_>),
    is_outside: impl Fn(Quantity) -> bool,
) -> Option<String> {
    if !needed.1.contains_key(name) {
        return Some(format!("no {name} {}", needed.0));
    }
    [needed, other].into_iter().find_map(|(side, values)| {
        let value = values.get(name).filter(|it| is_outside(**it))?;
        Some(format!("a {name} {side} of {value}"))
    })
}

fn values(list: &ResourceList) -> Result<Values<'_>, QuantityError> {
    list.iter().map(|(name, amount)| Ok((name.as_str(), amount.value()?))).collect()
}

fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    for (name, amount) in defaults {
        list.entry(name.clone()).or_insert_with(|| amount.clone());
    }
}
