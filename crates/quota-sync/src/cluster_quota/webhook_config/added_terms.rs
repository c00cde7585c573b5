//! Terms that a platform adds to the namespace selectors of our entries, as AKS does. Taking them out
//! would start a fight without end, so they are kept, and a quota that loses a namespace says so.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement as Term;
use purser_quota_core::cluster_quota::{ClusterView, Selector};
use serde_json::json;

use super::entries::Entry;
use super::status::NotReady;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const MAX_NAMESPACES_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct AddedTerms(Vec<Term>);

impl AddedTerms {
    /// A platform treats every webhook alike. So these are the terms that the probe has beyond our
    /// one, and that all entries have too. Any other change to a selector is damage, and is repaired.
    pub(super) fn of(entries: &[Entry], probe: Option<&Entry>) -> Self {
        let beyond_ours = probe.map(terms).unwrap_or_default();
        let ours = beyond_ours.iter().position(|it| it.key == NAME_LABEL && it.operator == "NotIn");
        let added = beyond_ours.iter().enumerate().filter(|(at, term)| {
            Some(*at) != ours && entries.iter().all(|entry| terms(entry).contains(term))
        });
        Self(added.map(|(_, term)| term.clone()).collect())
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds each term to the entries that lack it.
    pub(super) fn add_to(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        for entry in &mut entries {
            let missing =
                Vec::from_iter(self.0.iter().filter(|it| !terms(entry).contains(it)).cloned());
            terms_mut(entry).extend(missing);
        }
        entries
    }

    /// Whether the `live` entries are `ours` with these terms, in any order.
    pub(super) fn explain(&self, live: &[Entry], ours: &[Entry]) -> bool {
        let in_order = |mut entries: Vec<Entry>| {
            for terms in entries.iter_mut().map(terms_mut) {
                terms.sort_by(|a, b| {
                    (&a.key, &a.operator, &a.values).cmp(&(&b.key, &b.operator, &b.values))
                });
                terms.dedup();
            }
            entries
        };
        in_order(live.to_vec()) == in_order(self.add_to(ours.to_vec()))
    }

    /// The entries as we wrote them. Ours end with the term that names the exempt namespaces, and a
    /// quota's own selector may have the same term as the platform before that.
    pub(super) fn remove_from(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        for terms in entries.iter_mut().filter(|_| !self.is_empty()).map(terms_mut) {
            let is_ours = |it: &Term| !self.0.contains(it);
            terms.truncate(terms.iter().rposition(is_ours).map_or(0, |last| last + 1));
        }
        entries
    }

    /// Fails if the terms keep the API server from sending some of a quota's namespaces.
    pub(super) fn check_coverage(&self, view: &ClusterView, quota: &str) -> Result<(), NotReady> {
        if self.is_empty() {
            return Ok(());
        }
        let selector: Option<Selector> =
            serde_json::from_value(json!({"matchExpressions": self.0})).ok();
        let is_sent = |name: &&str| {
            selector
                .as_ref()
                .zip(view.namespace(name))
                .is_some_and(|(selector, it)| selector.matches(&it.labels))
        };
        let lost = Vec::from_iter(
            view.selected(quota).filter(|it| !is_sent(it)).take(MAX_NAMESPACES_NAMED),
        );
        if lost.is_empty() {
            return Ok(());
        }
        let keys = Vec::from_iter(BTreeSet::from_iter(self.0.iter().map(|it| it.key.as_str())));
        let message = format!(
            "it is not enforced in namespaces such as {}: terms on {} were added to the webhook's \
             selector; leave those namespaces out of the quota, or change their labels",
            lost.join(", "),
            keys.join(" and ")
        );
        Err(NotReady::new("NamespacesNotCovered", message))
    }
}

fn terms(entry: &Entry) -> &[Term] {
    let selector = entry.namespace_selector.as_ref();
    selector.and_then(|it| it.match_expressions.as_deref()).unwrap_or_default()
}

fn terms_mut(entry: &mut Entry) -> &mut Vec<Term> {
    entry.namespace_selector.get_or_insert_default().match_expressions.get_or_insert_default()
}
