//! The gateway's config file: which kinds to watch, and what counts as an operator.

mod selection;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

pub use self::selection::Selection;
use crate::{KindRule, UpRule};

const MAX_ENTRIES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub kinds: Vec<KindRule>,
    pub operator_up: UpRule,
    /// The workloads that stand in for operators. `None` leaves the choice to the gateway.
    pub deployments: Option<Vec<Selection>>,
    pub daemon_sets: Option<Vec<Selection>>,
    pub stateful_sets: Option<Vec<Selection>>,
    pub api_services: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ConfigError {
    line: u64,
    problem: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            kinds: vec![KindRule::new("", "v1", "Node")],
            operator_up: UpRule::default(),
            deployments: None,
            daemon_sets: None,
            stateful_sets: None,
            api_services: true,
        }
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let file = wire::read(text)?;
        let mut kinds: Vec<KindRule> = Vec::new();
        for entry in limited(&file.kinds)? {
            let rule = kind_rule(&entry.value)?;
            if kinds.iter().any(|earlier| is_same_kind(earlier, &rule)) {
                return Err(mistake(entry, format!("{} is listed twice", rule.kind)));
            }
            kinds.push(rule);
        }
        let mut config = Self::default();
        config.kinds.retain(|usual| {
            file.nodes != Some(false) && !kinds.iter().any(|rule| is_same_kind(rule, usual))
        });
        config.kinds.extend(kinds);

        let operators = file.operators.unwrap_or_default();
        config.operator_up = operators.up.unwrap_or_default();
        config.api_services = operators.api_services.unwrap_or(true);
        config.deployments = selections(&operators.deployments)?;
        config.daemon_sets = selections(&operators.daemon_sets)?;
        config.stateful_sets = selections(&operators.stateful_sets)?;
        Ok(config)
    }
}

fn selections(
    entries: &Option<Vec<Spanned<wire::Workloads>>>,
) -> Result<Option<Vec<Selection>>, ConfigError> {
    let chosen =
        limited(entries)?.iter().map(|it| selection(&it.value.namespace, &it.value.match_labels));
    entries.as_ref().map(|_| chosen.collect()).transpose()
}

fn is_same_kind(one: &KindRule, other: &KindRule) -> bool {
    one.group == other.group && one.kind == other.kind
}

fn limited<T>(entries: &Option<Vec<Spanned<T>>>) -> Result<&[Spanned<T>], ConfigError> {
    let entries = entries.as_deref().unwrap_or_default();
    match entries.get(MAX_ENTRIES) {
        Some(extra) => Err(mistake(extra, format!("a list holds at most {MAX_ENTRIES} entries"))),
        None => Ok(entries),
    }
}

fn kind_rule(entry: &wire::Kind) -> Result<KindRule, ConfigError> {
    let api_version = entry.api_version.value.as_str();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if !is_word(version, "") || (api_version.contains('/') && !is_word(group, ".-")) {
        return Err(mistake(&entry.api_version, "apiVersion must be like v1 or example.com/v1"));
    }
    let kind = &entry.kind.value;
    if !is_word(kind, "-") || !kind.starts_with(|first: char| first.is_ascii_uppercase()) {
        return Err(mistake(&entry.kind, "kind must be as in a manifest, like Certificate"));
    }
    let mut rule = KindRule::new(group, version, kind);
    rule.selection = selection(&entry.namespace, &entry.match_labels)?;
    if let Some(path) = &entry.conditions {
        rule.path = path.value.trim_start_matches('.').split('.').map(String::from).collect();
        if !rule.path.iter().all(|field| is_word(field, "-_")) {
            return Err(mistake(path, "conditions must be a path like status.conditions"));
        }
    }
    if let Some(up) = &entry.up {
        rule.up = up.value.iter().map(wanted_status).collect::<Result<_, _>>()?;
        if rule.up.is_empty() {
            return Err(mistake(up, "up must name a condition, like {Ready: True}"));
        }
    }
    if let Some(faults) = &entry.bad_when_true {
        rule.bad_when_true = faults.iter().cloned().collect();
    }
    Ok(rule)
}

fn wanted_status(
    (condition, status): (&String, &Spanned<String>),
) -> Result<(String, bool), ConfigError> {
    match status.value.to_ascii_lowercase().parse() {
        Ok(wanted) => Ok((condition.clone(), wanted)),
        Err(_) => Err(mistake(status, "a condition under up must be True or False")),
    }
}

fn selection(
    namespace: &Option<Spanned<String>>,
    labels: &Option<BTreeMap<String, Spanned<String>>>,
) -> Result<Selection, ConfigError> {
    let is_name = |name: &str| is_word(name, "-") && name == name.to_ascii_lowercase();
    if let Some(wrong) = namespace.as_ref().filter(|name| !is_name(&name.value)) {
        return Err(mistake(wrong, "namespace must be one namespace's name; leave it out for all"));
    }
    let mut terms = Vec::new();
    for (key, value) in labels.iter().flatten() {
        if !is_word(key, "./-_") || !(value.value.is_empty() || is_word(&value.value, ".-_")) {
            return Err(mistake(value, "matchLabels must hold Kubernetes labels, like {app: web}"));
        }
        terms.push(format!("{key}={}", value.value));
    }
    Ok(Selection {
        namespace: namespace.as_ref().map(|name| name.value.clone()),
        labels: (!terms.is_empty()).then(|| terms.join(",")),
    })
}

/// Letters, digits and `also`, beginning with a letter or a digit.
fn is_word(text: &str, also: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || also.contains(it))
}

fn mistake<T>(at: &Spanned<T>, problem: impl Into<String>) -> ConfigError {
    ConfigError { line: at.referenced.line(), problem: problem.into() }
}
