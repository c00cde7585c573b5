//! Gathers what it takes to say whether a policy could deny.

use std::cmp::Reverse;
use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use purser_controller::{Collection, list};
use purser_proto::stats::v1::{self, CheckImpactRequest, CheckImpactResponse};
use purser_service::error_chain;
use purser_stats_core::history::RecordKind;
use purser_stats_core::violations::{
    Action, Evidence, Impact, Verdict, ViolationFilter, ViolationRow,
};
use purser_stats_core::{Cause, DAY, Engine, Micros, PolicyKey, TimeRange, Window};

use super::error::ApiError;
use super::periods::Periods;
use super::violations::{standing, violation};
use super::{ViolationApi, range, the_only};
use crate::sources::Standing;

const DEFAULT_RANGE: Micros = 7 * DAY;
const MAX_ROWS_READ: usize = 10_000;
const MAX_ROWS_SENT: usize = 1000;
const MAX_STANDING_SENT: usize = 500;

impl ViolationApi {
    pub(super) async fn impact(
        &self,
        request: CheckImpactRequest,
    ) -> Result<CheckImpactResponse, ApiError> {
        let now = self.store.now().await?;
        let asked = TimeRange {
            since: request.since.map_or(now - DEFAULT_RANGE, range::micros),
            until: now + 1,
        };
        if asked.is_empty() {
            return Err(ApiError::Argument("since: must not be in the future"));
        }
        let reports = self.standing.borrow().clone();
        let CheckImpactRequest { policy, engine, cluster, .. } = request;
        let key = self
            .policy(
                ViolationFilter { policy: Some(policy), engine, cluster, ..Default::default() },
                asked,
                &reports,
            )
            .await?;
        let [policy, engine, cluster] =
            [&key.name, &key.engine, &key.cluster].map(|it| Some(it.to_string()));
        let filter = ViolationFilter { policy, engine, cluster, ..Default::default() };

        let mut periods = Periods::covering(&self.store, asked, Some(&key.cluster)).await?;
        let history = periods.of_one(&self.store, &key).await?;
        // The log is compared with the counters, so it is read for the same whole periods.
        let read = TimeRange { since: periods.coverage.range.since.min(asked.since), ..asked };
        let mut coverage = self.store.cover_violations(read, None).await?;
        let is_wanted = |row: &ViolationRow| {
            matches!(row.action, Action::Audit | Action::Warn) && row.policy == *key
        };
        let (mut rows, rest) =
            self.rows(&filter, (coverage.range, None), MAX_ROWS_READ, is_wanted).await?;
        let mut damaged = range::damaged(&self.store.damage().await?, RecordKind::Violation, read);
        damaged.extend(
            periods.damaged.iter().filter(|it| !damaged.contains(it)).cloned().collect::<Vec<_>>(),
        );

        let is_cut = coverage.range.since.max(periods.coverage.range.since) > asked.since;
        coverage.notes.extend(periods.coverage.notes.iter().cloned());
        coverage.notes.extend(is_cut.then(|| "the history does not reach back that far".into()));
        coverage.notes.extend(rest.map(|_| "it has more violations than one answer reads".into()));
        coverage
            .notes
            .extend(damaged.iter().map(|it| format!("the store is damaged, and has lost {it}")));
        if let Standing::Unreadable(why) = &reports {
            coverage.notes.push(format!("standing violations cannot be read: {why}"));
        }
        let is_ours = *key.cluster == *self.cluster;
        let totals = history.reading.as_ref().and_then(|it| {
            Some((it.policy.first_report, &it.part((Cause::Admission, Window::Total))?.figures))
        });
        let evidence = Evidence {
            policy: &key,
            range: asked,
            coverage: &coverage,
            known: totals,
            figures: &history.sums[Cause::Admission as usize].figures,
            rows: &rows,
            standing: reports.index().and_then(|it| it.total(&key)),
            are_reports_watched: is_ours
                && matches!(reports, Standing::Known { has_reports: true, .. }),
            bound_since: self.bound_since(&key).await,
        };
        let (Impact { verdict, unseen }, standing_total) = (evidence.judge(), evidence.standing);
        rows.sort_by_key(|row| Reverse(row.count));
        let listed = reports
            .index()
            .into_iter()
            .flat_map(|it| it.find(&filter))
            .filter(|(policy, _)| **policy == *key);
        Ok(CheckImpactResponse {
            verdict: match verdict {
                Verdict::Safe => v1::Verdict::Safe,
                Verdict::WouldRefuse => v1::Verdict::WouldRefuse,
                Verdict::CannotTell => v1::Verdict::CannotTell,
            }
            .into(),
            policy: key.name.to_string(),
            engine: key.engine.to_string(),
            cluster: key.cluster.to_string(),
            violations: rows.into_iter().take(MAX_ROWS_SENT).map(violation).collect(),
            standing: listed.take(MAX_STANDING_SENT).map(standing).collect(),
            standing_total,
            unseen,
            coverage: Some(periods.to_message()),
            damaged,
        })
    }

    /// The one policy that a name means, among those with figures, with reports, or with violations.
    async fn policy(
        &self,
        filter: ViolationFilter,
        range: TimeRange,
        reports: &Standing,
    ) -> Result<Arc<PolicyKey>, ApiError> {
        let mut found = Vec::from_iter(self.store.policies().await?.into_iter().map(|it| it.key));
        found.extend(
            reports.index().into_iter().flat_map(|it| it.policies()).cloned().map(Arc::new),
        );
        found.retain(|key| filter.matches_policy([&key.name, &key.engine, &key.cluster]));
        if found.is_empty() {
            found.extend(
                self.rows(&filter, (range, None), 1, |_| true)
                    .await?
                    .0
                    .into_iter()
                    .map(|it| Arc::new(it.policy)),
            );
        }
        let is_in_full = |key: &Arc<PolicyKey>| filter.policy.as_deref() == Some(&key.name);
        if found.iter().any(is_in_full) {
            found.retain(is_in_full);
        }
        the_only(found)?.ok_or(ApiError::NoSuchPolicy)
    }

    /// The API server counts no passes, so only a binding shows that the policy ran at all.
    async fn bound_since(&self, key: &PolicyKey) -> Result<Option<Micros>, String> {
        if Engine::named(&key.engine) != Some(Engine::ApiServer) {
            return Ok(None);
        }
        let client = self
            .client
            .as_ref()
            .filter(|_| *key.cluster == *self.cluster)
            .ok_or("this aggregator does not read that cluster")?;
        let all = Collection::of::<ValidatingAdmissionPolicyBinding>(client, None)
            .json::<ValidatingAdmissionPolicyBinding>();
        let bindings = list(all).await.map_err(|error| error_chain(&error))?;
        let times = bindings.into_iter().filter_map(|binding| {
            let spec = binding.spec.filter(|it| it.policy_name.as_deref() == Some(&key.name))?;
            spec.validation_actions?.iter().find(|it| *it != "Deny")?;
            Some(binding.metadata.creation_timestamp?.0.as_microsecond())
        });
        Ok(times.min())
    }
}
