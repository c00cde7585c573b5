//! Which stored violations a filter wants, and what each says about a range.

use super::stored::{ACTION_TAG, POLICY_TAG, StoredViolation, USER_TAG, WORKLOAD_TAG};
use super::{Action, Witness, bare};
use crate::history::{Coverage, Lookup, tag};
use crate::{Micros, PolicyKey, Precision, Source, TimeRange};

/// What is absent matches anything.
#[derive(Clone, Debug, Default)]
pub struct ViolationFilter {
    /// With or without its namespace or its kind.
    pub policy: Option<String>,
    pub engine: Option<String>,
    pub cluster: Option<String>,
    pub namespace: Option<String>,
    /// `Kind/name`, or a name alone.
    pub workload: Option<String>,
    pub user: Option<String>,
    pub action: Option<Action>,
}

/// The repeats of one violation within a range.
#[derive(Clone, Debug, PartialEq)]
pub struct ViolationRow {
    pub policy: PolicyKey,
    pub action: Action,
    pub namespace: String,
    pub workload: String,
    pub user: String,
    pub message: String,
    pub is_dry_run: bool,
    pub count: u64,
    pub precision: Precision,
    pub first: Micros,
    pub last: Micros,
}

impl ViolationFilter {
    /// The index that is likely to give the fewest rows.
    pub fn lookup(&self) -> Option<Lookup> {
        let given = |text: &Option<String>| text.clone().filter(|it| !it.is_empty());
        let by_name = |place, text| given(text).map(|it| Lookup::Tag(place, tag(&[bare(&it)])));
        by_name(WORKLOAD_TAG, &self.workload)
            .or(given(&self.user).map(|it| Lookup::Tag(USER_TAG, tag(&[&it]))))
            .or(self.namespace.as_deref().map(|it| Lookup::Owner(tag(&[it]))))
            .or(by_name(POLICY_TAG, &self.policy))
            .or(self.action.map(|it| Lookup::Tag(ACTION_TAG, it as i64 + 1)))
    }

    pub fn matches_policy(&self, [name, engine, cluster]: [&str; 3]) -> bool {
        self.policy.as_deref().is_none_or(|it| it == name || it == bare(name))
            && is(&self.engine, engine)
            && is(&self.cluster, cluster)
    }

    pub(super) fn matches_object(&self, namespace: &str, workload: &str) -> bool {
        let is_workload = |wanted: &str| match (wanted.split_once('/'), workload.split_once('/')) {
            (Some((kind, name)), Some(own)) => kind.eq_ignore_ascii_case(own.0) && name == own.1,
            _ => wanted == bare(workload),
        };
        is(&self.namespace, namespace) && self.workload.as_deref().is_none_or(is_workload)
    }

    /// `None` if the row does not match, or has nothing in the range.
    pub fn row(&self, stored: StoredViolation, range: TimeRange) -> Option<ViolationRow> {
        let (action, policy) = (stored.action(), &stored.policy);
        let is_wanted = self.matches_policy([&policy.name, &policy.engine, &policy.cluster])
            && self.matches_object(&stored.namespace, &stored.workload)
            && is(&self.user, &stored.user)
            && self.action.is_none_or(|it| it == action);
        let StoredViolation {
            policy, namespace, workload, user, message, is_dry_run, periods, ..
        } = stored;
        let mut within = periods
            .iter()
            .filter(|it| is_wanted && it.first < range.until && it.last() >= range.since);
        let mut sum = within.next()?.clone();
        within.for_each(|it| sum.merge(it));

        let named_elsewhere = sum.named_elsewhere.iter().copied().max().unwrap_or(0);
        let of = |witness: Witness| sum.counts.get(witness as usize).copied().unwrap_or(0);
        let of_each_request =
            of(Witness::Audit).saturating_sub(named_elsewhere).max(of(Witness::Engine));
        // Events are merged and rate-limited.
        let count =
            of_each_request.max(of(Witness::FailedCreateEvent)).max(of(Witness::GatekeeperEvent));
        let precision = match (
            count == of_each_request,
            range.contains(sum.first) && range.contains(sum.last()),
        ) {
            (true, true) => Precision::Exact,
            (true, false) => Precision::AtMost,
            (false, true) => Precision::AtLeast,
            (false, false) => Precision::Estimate,
        };
        let (policy, first, last) = (policy.into(), sum.first, sum.last());
        let row = ViolationRow {
            policy,
            action,
            namespace,
            workload,
            user,
            message,
            is_dry_run,
            count,
            precision,
            first,
            last,
        };
        (count > 0).then_some(row)
    }

    /// Whether audit events, and whether Events, were read at any time in the range.
    fn sources(&self, coverage: &Coverage) -> (bool, bool) {
        [Source::Audit, Source::Events].map(|it| coverage.has(it, self.cluster.as_deref())).into()
    }

    /// What any answer lacks, in words.
    pub fn notes(&self, coverage: &Coverage) -> Vec<String> {
        let lack = match self.sources(coverage) {
            (false, true) => Some(
                "no audit events are read, so people's own requests are seen only by Gatekeeper and by clients that report",
            ),
            (true, false) if self.workload.is_some() => Some(
                "Events are not read, and an audit event names no workload for a pod that a webhook refused",
            ),
            _ => None,
        };
        coverage.notes.iter().cloned().chain(lack.map(String::from)).collect()
    }

    /// Why finding nothing would not mean that there was nothing.
    pub fn unanswerable(&self, coverage: &Coverage, keeps_users: bool) -> Option<&'static str> {
        let (has_audit, has_events) = self.sources(coverage);
        let needs_more = self.user.is_some() || self.action.is_some_and(|it| it != Action::Deny);
        Some(match () {
            () if self.user.is_some() && !keeps_users => {
                "user names are not stored, since the aggregator runs with --omit-personal-data"
            }
            () if coverage.range.is_empty() => "the history holds nothing of that time",
            () if !(has_audit || has_events) => {
                "neither Events nor audit events were read in that time, so only what clients report is known"
            }
            () if needs_more && !has_audit => {
                "no audit events were read in that time, and without them most users, warnings, audits and failed calls go unseen"
            }
            () if self.action == Some(Action::Warn) => {
                "audit events leave out most warnings; `purser stats --sort warned` counts them"
            }
            () => return None,
        })
    }
}

fn is(wanted: &Option<String>, value: &str) -> bool {
    wanted.as_deref().is_none_or(|it| it == value)
}
