//! What decides whether a result blocks, and is only in the policy itself.

use std::collections::{BTreeSet, HashMap};

use crate::PolicyKey;

const PREFIXES: [&str; 3] = ["", "autogen-", "autogen-cronjob-"];
const MAX_COPIED_NAME_BYTES: usize = 63;

/// A policy that is not here has its engine's defaults.
pub type KnownPolicies = HashMap<PolicyKey, PolicySettings>;

/// Kyverno labels a whole policy `enforce` if any validate rule is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicySettings {
    /// The policy's `failurePolicy` is `Ignore`.
    pub ignores_errors: bool,
    /// An override or a verifyImages rule enforces, which the label does not show.
    pub may_enforce_unseen: bool,
    /// An override or a verifyImages rule audits, which the label does not show.
    pub may_audit_unseen: bool,
    /// The validate rules that audit, unless an override says otherwise.
    pub audit_rules: BTreeSet<String>,
}

impl PolicySettings {
    /// Kyverno copies a rule about pods for their controllers, under a prefixed name.
    pub(super) fn audits(&self, rule: &str) -> bool {
        PREFIXES
            .iter()
            .filter_map(|it| rule.strip_prefix(it))
            .any(|it| self.audit_rules.contains(it))
    }

    /// Whether a failure may be an audit all the same. A rule's name may be dropped, or cut short.
    pub(super) fn may_audit(&self, rule: &str) -> bool {
        let is_cut = rule.is_empty() || rule.len() == MAX_COPIED_NAME_BYTES;
        let mut starts = PREFIXES.iter().filter_map(|it| rule.strip_prefix(it));
        self.may_audit_unseen
            || is_cut && starts.any(|start| self.audit_rules.iter().any(|it| it.starts_with(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_cut_or_dropped_may_be_an_audit_rules() {
        let long = "a".repeat(60);
        let settings = PolicySettings { audit_rules: [long.clone()].into(), ..Default::default() };
        let cut = |prefix: &str| format!("{prefix}{long}")[..63].to_owned();
        for rule in [cut("autogen-"), cut("autogen-cronjob-"), String::new()] {
            assert!(settings.may_audit(&rule) && !settings.audits(&rule), "{rule}");
        }
        assert!(!settings.may_audit("a") && !settings.may_audit(&cut("autogen-b")));
    }
}
