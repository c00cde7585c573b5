//! What a ClusterQuota asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use purser_kubernetes_core::is_dns_name;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::budget::Budget;
use super::schema;
use super::selector::{Operator, Selector};
use crate::evaluators::PODS;
use crate::model::Amount;
use crate::{Detail, Kind, Measure, Quantity, Scope};

/// Amounts by the names that a quota gives them.
pub type Amounts = BTreeMap<String, Quantity>;

/// Writes amounts as the stock messages do: `pods=1,requests.cpu=500m`.
pub fn spell(amounts: &Amounts) -> String {
    let pairs: Vec<_> = amounts.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    pairs.join(",")
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Amount::deserialize(deserializer)?.value().map_err(D::Error::custom)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
)]
pub enum Enforcement {
    #[default]
    Deny,
    Warn,
    Queue,
}

impl Enforcement {
    /// Whether the webhook refuses what would pass a limit. Under Queue, that is what cannot wait.
    pub fn refuses(self) -> bool {
        self != Self::Warn
    }

    /// What it comes to where no pod can wait.
    #[must_use]
    pub fn without_queue(self) -> Self {
        if self.refuses() { Self::Deny } else { self }
    }
}

/// Which namespaces share the budget, and what it is.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::spec_rules()))]
pub struct Spec {
    /// The namespaces that share the budget, by their labels.
    #[serde(default)]
    namespace_selector: Selector,
    /// Selects every namespace that is not exempt, in place of a selector.
    #[serde(default)]
    all_namespaces: bool,
    #[serde(flatten)]
    pub limits: Limits,
}

impl Spec {
    /// `None` for an empty selector that was not meant.
    pub fn selector(&self) -> Option<&Selector> {
        Some(&self.namespace_selector).filter(|it| self.all_namespaces || !it.is_empty())
    }
}

/// All of a spec that a decision depends on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    /// The limits, by the names that a ResourceQuota takes.
    #[schemars(schema_with = "schema::limits")]
    pub hard: Amounts,
    /// Deny refuses what would pass a limit. Warn admits it, and warns the client. Queue has pods
    /// wait behind a scheduling gate until they fit, and is like Deny for everything else.
    pub enforcement: Enforcement,
    /// Limits on what pods hold over time. Once one is spent, new pods that use its resource are over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Budget")]
    pub budget: Option<Budget>,
    /// Only objects within all of these are counted, as in a ResourceQuota.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::scopes")]
    pub scopes: Vec<String>,
    /// Further scopes, with operators, as in a ResourceQuota.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "ScopeSelector")]
    pub scope_selector: Option<ScopeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScopeSelector {
    #[schemars(length(max = 16))]
    match_expressions: Vec<ScopeExpression>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["scopeName", "operator"]))]
#[schemars(extend("x-kubernetes-validations" = [schema::values_suit_the_operator(), schema::operator_suits_the_scope()]))]
struct ScopeExpression {
    #[schemars(schema_with = "schema::scope")]
    scope_name: String,
    #[schemars(with = "Operator")]
    operator: String,
    #[schemars(length(max = 32), inner(length(max = 253)))]
    values: Vec<String>,
}

/// Which requests for a kind can raise a quota's usage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct UpdateTriggers {
    /// More than the number of objects is limited, so one can grow.
    pub growth: bool,
    /// An object can move into the quota's scopes.
    pub scope_change: bool,
    /// A pod can stop waiting.
    pub release: bool,
}

impl Limits {
    pub fn scopes(&self) -> Arc<[Scope]> {
        let selected = self.scope_selector.iter().flat_map(|it| &it.match_expressions);
        let selected = selected.map(|it| Scope {
            name: it.scope_name.clone(),
            operator: it.operator.clone(),
            values: it.values.clone(),
        });
        self.scopes.iter().map(Scope::exists).chain(selected).collect()
    }

    /// Each name in `hard` that something counts.
    pub fn measures(&self) -> BTreeMap<String, Measure> {
        sparing_waiting_pods(self.measures_of(&self.hard))
    }

    /// The same for the spec of a ResourceQuota, which charges waiting pods.
    pub(crate) fn stock_measures(&self) -> BTreeMap<String, Measure> {
        self.measures_of(&self.hard)
    }

    /// Each name in the budget.
    pub fn budget_measures(&self) -> BTreeMap<String, Measure> {
        let measures = self.budget.as_ref().map(|it| self.measures_of(&it.hours));
        let mut measures = sparing_waiting_pods(measures.unwrap_or_default());
        measures.retain(|_, it| it.spares_waiting());
        measures
    }

    /// Whether a pod could have to wait for it.
    pub fn can_hold_pods(&self) -> bool {
        self.kinds().get(&PODS).is_some_and(|it| it.release)
    }

    fn measures_of(&self, amounts: &Amounts) -> BTreeMap<String, Measure> {
        let scopes = self.scopes();
        let measure = |name: &String| Some((name.clone(), Measure::of(name, &scopes)?));
        // A kind goes into the webhook's rules, where `*` or `/` would reach other kinds.
        amounts
            .keys()
            .filter_map(measure)
            .filter(|(_, it)| is_dns_name(it.kind().as_str()))
            .collect()
    }

    /// Each name that counts what only some Nodes have, with the name that a Node gives it.
    pub fn node_resources(&self) -> Vec<(String, String)> {
        let resource = |(name, measure): (String, Measure)| {
            let pages =
                measure.key().strip_prefix("requests.").filter(|it| it.starts_with("hugepages-"));
            Some((name, measure.extended_resource().or(pages)?.to_owned()))
        };
        let mut measures = self.measures();
        measures.extend(self.budget_measures());
        measures.into_iter().filter_map(resource).collect()
    }

    /// The kinds that the quota covers.
    pub fn kinds(&self) -> BTreeMap<Kind, UpdateTriggers> {
        let movable =
            |scope: &Scope| scope.name == "Terminating" || scope.name == "VolumeAttributesClass";
        let can_enter = self.scopes().iter().any(movable);
        let mut kinds = BTreeMap::<Kind, UpdateTriggers>::new();
        for measure in self.measures().values() {
            let triggers = kinds.entry(measure.kind().clone()).or_default();
            triggers.growth |= !measure.key().starts_with("count/") && measure.key() != "pods";
            triggers.scope_change |= can_enter && measure.detail() == Detail::Whole;
            triggers.release |= measure.spares_waiting();
            // Whatever the version, so that claims are covered from the moment of an upgrade.
            measure.kinds().for_each(|kind| _ = kinds.entry(kind.clone()).or_default());
        }
        for measure in self.budget_measures().values() {
            let triggers = kinds.entry(PODS.clone()).or_default();
            triggers.release = true;
            triggers.growth |= measure.key() != "pods";
        }
        kinds
    }
}

fn sparing_waiting_pods(measures: BTreeMap<String, Measure>) -> BTreeMap<String, Measure> {
    measures.into_iter().map(|(name, it)| (name, it.sparing_waiting_pods())).collect()
}
