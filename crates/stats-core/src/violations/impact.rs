//! Whether a policy that only audits or warns could deny without refusing anything.
//!
//! Through Kubernetes 1.36 an audit event names only a request's first failure, so for a
//! ValidatingAdmissionPolicy the API server's counters decide.

use super::{Action, ViolationRow};
use crate::history::{AGGREGATOR, Coverage};
use crate::{Count, Engine, Figures, Micros, PolicyKey, Precision, Source, Summary, TimeRange};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Safe,
    WouldRefuse,
    CannotTell,
}

/// All that is known of one policy in one range.
pub struct Evidence<'a> {
    pub policy: &'a PolicyKey,
    /// The range that was asked about.
    pub range: TimeRange,
    pub coverage: &'a Coverage,
    /// When it first had figures, and its totals.
    pub known: Option<(Micros, &'a Figures)>,
    pub figures: &'a Figures,
    /// Its audits and warnings.
    pub rows: &'a [ViolationRow],
    /// How many violations stand now, if reports say.
    pub standing: Option<u64>,
    pub are_reports_watched: bool,
    /// For a ValidatingAdmissionPolicy: since when a binding has audited or warned, or why that is
    /// not known.
    pub bound_since: Result<Option<Micros>, String>,
}

#[derive(Debug)]
pub struct Impact {
    pub verdict: Verdict,
    /// What could not be seen, in words.
    pub unseen: Vec<String>,
}

impl Evidence<'_> {
    pub fn judge(&self) -> Impact {
        let engine = Engine::named(&self.policy.engine);
        let summary =
            Summary::new(self.policy, self.figures, self.known.map_or(self.figures, |it| it.1));
        let mut unseen = self.coverage.notes.clone();
        unseen.extend(self.gaps(engine));
        unseen.extend(self.blind_spots(engine, summary));

        let mut is_proven = !self.rows.is_empty() || self.standing.is_some_and(|it| it > 0);
        for action in [Action::Audit, Action::Warn] {
            let (counted, logged) = (counted(summary, engine, action), self.logged(action));
            if counted > logged {
                unseen.push(disagreement(engine, action, counted, logged));
                // Kyverno's counters may take a refusal for an audit.
                is_proven |= !engine.is_some_and(Engine::is_kyverno);
            }
        }
        let nameless = self
            .rows
            .iter()
            .filter(|it| it.workload.is_empty())
            .fold(0, |sum: u64, it| sum.saturating_add(it.count));
        if nameless > 0 {
            unseen.push(format!(
                "{nameless} of the requests name no workload, since their objects' names were generated; an audit \
                 log at the level Request would"
            ));
        }
        let verdict = match (is_proven, unseen.is_empty()) {
            (true, _) => Verdict::WouldRefuse,
            (false, true) => Verdict::Safe,
            (false, false) => Verdict::CannotTell,
        };
        Impact { verdict, unseen }
    }

    fn logged(&self, action: Action) -> u64 {
        self.rows
            .iter()
            .filter(|it| it.action == action)
            .fold(0, |sum, it| sum.saturating_add(it.count))
    }

    /// Each list holds sources of which one must have watched the whole range.
    fn gaps(&self, engine: Option<Engine>) -> Vec<String> {
        let counters = Source::OF_FIGURES
            .into_iter()
            .filter(|it| engine.is_some_and(|engine| it.speaks_for(engine)));
        let needed = match engine {
            None => vec![vec![AGGREGATOR]],
            Some(engine) if Source::ApiServer.speaks_for(engine) => {
                vec![vec![Source::ApiServer.name()], vec![Source::Audit.name()]]
            }
            Some(_) => vec![counters.map(Source::name).collect()],
        };
        let first_gap = |source: &str| {
            let cluster = if source == AGGREGATOR { "" } else { &self.policy.cluster };
            let Some(watched) = self.coverage.of(cluster, source) else {
                return Some(format!("the source {source} has never been read"));
            };
            let gaps = watched.gaps(self.range);
            let others = if gaps.len() > 1 {
                format!(", and {} more times", gaps.len() - 1)
            } else {
                String::new()
            };
            let [since, until] = [gaps.first()?.since, gaps.first()?.until].map(shown);
            Some(format!("the source {source} was not read from {since} to {until}{others}"))
        };
        needed
            .into_iter()
            .filter_map(|sources| {
                sources.into_iter().map(first_gap).collect::<Option<Vec<_>>>()?.pop()
            })
            .collect()
    }

    fn blind_spots(&self, engine: Option<Engine>, summary: Summary<'_>) -> Vec<String> {
        let mut unseen = Vec::new();
        match self.known {
            None => unseen.push("the policy has no figures".into()),
            Some((first, _)) if first > self.range.since => {
                unseen.push(format!("the policy has figures only from {}", shown(first)))
            }
            Some(_) => {}
        }
        let is_whole =
            |count| matches!(summary.precision(count), Precision::Exact | Precision::AtMost);
        let is_counted = summary.precision(Count::Evaluations) != Precision::Unavailable;
        unseen.extend(match engine {
            Some(Engine::ApiServer) => match &self.bound_since {
                _ if !is_whole(Count::Audited) => Some("the API server's counters lack part of the range".into()),
                Ok(Some(since)) if *since <= self.range.since => None,
                Ok(Some(since)) => Some(format!("a binding has audited or warned only from {}", shown(*since))),
                Ok(None) => Some("no binding audits or warns for the policy".into()),
                Err(why) => Some(format!("whether a binding audits or warns is not known: {why}")),
            },
            Some(Engine::PodSecurity) => Some(
                "only namespaces that audit or warn at this level are seen, and no running pod; a dry run of \
                 `kubectl label namespace` checks those"
                    .into(),
            ),
            Some(Engine::Gatekeeper) => Some("Gatekeeper's Events are optional and rate-limited, and nothing counts its audits".into()),
            Some(engine) if engine.is_kyverno() && !self.are_reports_watched => {
                Some("policy reports are not read, so objects that violate now are not seen".into())
            }
            None => Some("a client's silence cannot be told from its absence".into()),
            Some(engine) if !engine.is_kyverno() => Some("it has no mode in which it only audits".into()),
            _ if !is_counted || !is_whole(Count::Evaluations) => Some("its figures lack part of the range".into()),
            _ if summary.count(Count::Evaluations) == 0 => Some("it evaluated no request in the range".into()),
            _ if summary.count(Count::Errors) > 0 => Some("some evaluations broke, and Deny may refuse those".into()),
            _ => None,
        });
        unseen
    }
}

/// A client that sends no violations still says when it fails a request and lets it through.
fn counted(summary: Summary<'_>, engine: Option<Engine>, action: Action) -> u64 {
    let let_through = summary.count(Count::Failed).saturating_sub(summary.count(Count::Blocked));
    summary.count(action.count()).max(if engine.is_none() && action == Action::Audit {
        let_through
    } else {
        0
    })
}

fn disagreement(engine: Option<Engine>, action: Action, counted: u64, logged: u64) -> String {
    let why = match (engine, action) {
        (Some(Engine::ApiServer), Action::Audit) => {
            "; an audit event names only a request's first failure, so another policy may hide this one"
        }
        (Some(Engine::ApiServer | Engine::PodSecurity), _) if action == Action::Warn => {
            "; audit events leave out warnings"
        }
        _ => "",
    };
    let what = if action == Action::Warn { "warnings" } else { "audits" };
    format!("the engine counted {counted} {what}, and the log has {logged}{why}")
}

fn shown(time: Micros) -> String {
    jiff::Timestamp::from_second(time.div_euclid(crate::SECOND))
        .map_or_else(|_| "?".into(), |it| it.to_string())
}
