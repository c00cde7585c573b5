//! Whether the objects of a manifest would fit in a ClusterQuota.

use std::collections::{BTreeSet, HashMap};

use super::existing::Index;
use super::{Demand, Demands, Fit, FitLine, requested};
use crate::cluster_quota::{Enforcement, Ledger};
use crate::{Kind, Measure, Object, ObjectKey, Quantity};

impl Demands {
    /// The kinds and namespaces whose stored objects [`Fit::add_cluster_quota`] needs.
    pub fn drawing_on(&self, ledger: &Ledger) -> BTreeSet<(Kind, String)> {
        let kinds = ledger.limits().map(|limits| limits.kinds()).unwrap_or_default();
        let demands = self.within(ledger).flat_map(|(_, demands)| demands);
        let covered = demands.filter(|demand| kinds.contains_key(&demand.kind));
        covered.map(|demand| (demand.kind.clone(), demand.namespace.clone())).collect()
    }

    /// Adds to stored objects what their usage owes to others, as it was added to the demands.
    pub fn complete(&self, kind: &Kind, stored: &mut [Object]) {
        stored.iter_mut().for_each(|it| self.defaults.charge_devices(kind, &mut it.object_usage));
    }

    fn within<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = (&'a String, &'a Vec<Demand>)> {
        self.by_namespace.iter().filter(|(namespace, _)| ledger.has_member(namespace))
    }
}

impl Fit {
    /// The answer before any quota has been asked.
    pub fn unlimited(demands: &Demands) -> Self {
        Self { notes: demands.notes.clone(), ..Self::default() }
    }

    /// Adds what one ClusterQuota says about all of its namespaces together. Its lines have no
    /// namespace. A quota that only warns gives notes alone.
    pub fn add_cluster_quota(
        &mut self,
        quota: &str,
        ledger: &Ledger,
        demands: &Demands,
        stored: &HashMap<(Kind, String), Vec<Object>>,
    ) {
        let Some(limits) = ledger.limits() else {
            return self.notes.push(format!("ClusterQuota {quota} has not been counted yet"));
        };
        for (namespace, _) in demands.within(ledger) {
            self.notes.retain(|note| *note != super::no_quota(namespace));
        }
        let (mut lines, mut refusals) = (Vec::new(), Vec::new());
        for (name, measure) in limits.measures() {
            if !demands.defaults.rules.know(&measure) {
                self.notes.push(super::unknown_name(&format!("ClusterQuota {quota}"), &name));
                continue;
            }
            if let Some(doubt) = demands.defaults.doubt_about(&measure) {
                if limits.enforcement == Enforcement::Deny
                    && demands.within(ledger).next().is_some()
                {
                    self.add_doubt(doubt);
                }
                continue;
            }
            let all = demands.within(ledger).flat_map(|(_, demands)| demands);
            refusals.extend(all.filter(|demand| demand.omits(&measure)).map(|Demand { source, .. }| {
                format!("{source} must specify {name} for every container, as ClusterQuota {quota} limits it")
            }));
            let Some(requested) = net_demand(&measure, ledger, demands, stored) else { continue };
            let Some(counted) = ledger.used().get(&name) else {
                refusals.push(format!("ClusterQuota {quota} does not know its usage of {name}"));
                continue;
            };
            let (hard, used) = (limits.hard[&name], *counted + ledger.reserved(&name));
            lines.push(FitLine {
                quota: ObjectKey::new("", quota),
                resource: name,
                hard,
                used,
                requested,
            });
        }
        if limits.enforcement == Enforcement::Deny {
            self.lines.extend(lines);
            return self.refusals.extend(refusals);
        }
        let over = lines.iter().filter(|line| line.excess().is_positive());
        let over = over.map(|it| format!("{} would be over by {}", it.resource, it.excess()));
        self.notes.extend(
            over.chain(refusals).map(|it| format!("ClusterQuota {quota} only warns: {it}")),
        );
    }
}

fn net_demand(
    measure: &Measure,
    ledger: &Ledger,
    demands: &Demands,
    stored: &HashMap<(Kind, String), Vec<Object>>,
) -> Option<Quantity> {
    let net = |kind: &Kind, namespace: &String, own: &[Demand]| {
        let objects = stored.get(&(kind.clone(), namespace.clone())).into_iter().flatten();
        let index = Index::new(objects.map(|it| (it.name.as_str(), &it.object_usage)));
        requested(measure, kind, own, &index)
    };
    let parts = measure.kinds().flat_map(|kind| demands.within(ledger).map(move |it| (kind, it)));
    let parts = parts.filter_map(|(kind, (namespace, own))| net(kind, namespace, own));
    parts.reduce(|sum, more| sum + more)
}
