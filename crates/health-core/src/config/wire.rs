//! The config file as it is written.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::ConfigError;
use crate::UpRule;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) nodes: Option<bool>,
    pub(super) kinds: Option<Vec<Spanned<Kind>>>,
    pub(super) operators: Option<Operators>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Kind {
    pub(super) api_version: Spanned<String>,
    pub(super) kind: Spanned<String>,
    pub(super) namespace: Option<Spanned<String>>,
    pub(super) match_labels: Option<BTreeMap<String, Spanned<String>>>,
    pub(super) conditions: Option<Spanned<String>>,
    pub(super) up: Option<Spanned<BTreeMap<String, Spanned<String>>>>,
    pub(super) bad_when_true: Option<BTreeSet<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Operators {
    pub(super) up: Option<UpRule>,
    pub(super) deployments: Option<Vec<Spanned<Workloads>>>,
    pub(super) daemon_sets: Option<Vec<Spanned<Workloads>>>,
    pub(super) stateful_sets: Option<Vec<Spanned<Workloads>>>,
    pub(super) api_services: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Workloads {
    pub(super) namespace: Option<Spanned<String>>,
    pub(super) match_labels: Option<BTreeMap<String, Spanned<String>>>,
}

pub(super) fn read(text: &str) -> Result<File, ConfigError> {
    let parsed: Result<Option<File>, _> = serde_saphyr::from_reader(text.as_bytes());
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let message = error.without_snippet().to_string();
        let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
        ConfigError { line: error.location().map_or(1, |at| at.line()), problem: problem.into() }
    })
}
