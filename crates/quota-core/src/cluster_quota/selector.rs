//! Label selectors.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;

/// The API server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub type Labels = BTreeMap<String, String>;

/// A Kubernetes label selector. An empty one matches everything.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    pub(super) match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub(super) match_expressions: Vec<Expression>,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[schemars(extend("x-kubernetes-validations" = [schema::values_suit_the_operator()]))]
pub(super) struct Expression {
    #[schemars(schema_with = "schema::label_key")]
    pub(super) key: String,
    pub(super) operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::label_values")]
    pub(super) values: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
pub(super) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|expression| expression.matches(labels))
    }

    /// This selector, less the namespaces of these names.
    #[must_use]
    pub fn except(mut self, namespaces: &[String]) -> Self {
        self.match_expressions.push(Expression {
            key: NAME_LABEL.into(),
            operator: Operator::NotIn,
            values: namespaces.to_vec(),
        });
        self
    }

    /// The namespaces of these names.
    pub fn of_names(values: Vec<String>) -> Self {
        let names = Expression { key: NAME_LABEL.into(), operator: Operator::In, values };
        Self { match_expressions: vec![names], ..Self::default() }
    }

    /// A key that every match has, with the values that it may have.
    pub(super) fn required_label(&self) -> Option<(&str, BTreeSet<&str>)> {
        let exact = self.match_labels.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
        let listed = self.match_expressions.iter().filter(|it| it.operator == Operator::In);
        let (key, values) = exact.chain(listed.map(|it| (&it.key, &*it.values))).next()?;
        Some((key, values.iter().map(String::as_str).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}

impl Expression {
    fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}
