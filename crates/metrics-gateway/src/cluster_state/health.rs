//! What is failing in the cluster, and what has changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use prost_types::Timestamp;
use purser_health_core::{ClusterVersion, Condition, Conditions, UnixSeconds, Verdict};
use purser_proto::gateway::v1::{GetHealthResponse, ObjectCondition, Unreadable, VersionChange};

use super::{ClusterState, Platform};

const MAX_LISTED: usize = 1000;

struct Survey {
    health: GetHealthResponse,
    range: Range<UnixSeconds>,
}

impl ClusterState {
    /// The changes are those within `range`.
    pub(crate) fn health(&self, range: Range<UnixSeconds>) -> GetHealthResponse {
        let platform = self.platform();
        let health =
            GetHealthResponse { unreadable: self.unreadable(&platform), ..Default::default() };
        let mut survey = Survey { health, range };
        self.version(&platform).inspect(|it| survey.add_version(it));
        for (name, operator) in self.operators(&platform) {
            survey.health.objects += 1;
            survey.add("Operator", &name, &operator.conditions, operator.failing());
        }
        for (rule, informer) in &self.kinds {
            let mut unknown = BTreeMap::<_, Vec<_>>::new();
            for (key, object) in informer.objects().unwrap_or_default() {
                survey.health.objects += 1;
                survey.add(&rule.kind, &key.to_string(), &object.conditions, rule.failing(&object));
                if let Verdict::Unreadable(why) = object.verdict {
                    unknown.entry(why).or_default().push(key);
                }
            }
            survey.health.unreadable.extend(unknown.into_iter().map(|(why, keys)| {
                let others = (keys.len() > 1).then(|| format!(" and {} more", keys.len() - 1));
                Unreadable {
                    what: format!("{} {}{}", rule.kind, keys[0], others.unwrap_or_default()),
                    why: why.to_string(),
                }
            }));
        }
        let mut health = survey.health;
        [health.failing_total, health.changed_total] =
            [&mut health.failing, &mut health.changed].map(keep_latest);
        health
    }

    fn unreadable(&self, platform: &Platform) -> Vec<Unreadable> {
        let watches = self.watches(platform).into_iter();
        let watches =
            watches.filter_map(|(it, problem)| Some((it.gvk.kind.clone(), problem?.message)));
        let polls = self
            .polls(platform)
            .into_iter()
            .filter_map(|it| Some((it.name.into(), it.outcome()?.err()?)));
        watches.chain(polls).map(|(what, why)| Unreadable { what, why }).collect()
    }
}

impl Survey {
    fn is_within(&self, time: Option<UnixSeconds>) -> bool {
        time.is_some_and(|it| self.range.contains(&it))
    }

    fn add_version(&mut self, version: &ClusterVersion) {
        let updating = version.rows().into_iter().find(|row| row.kind == "updating");
        self.health.version.clone_from(&version.running.version);
        self.health.updating_to = updating.map(|row| row.version.into()).unwrap_or_default();
        let changes = version
            .changes()
            .filter(|it| self.is_within(it.started) || self.is_within(it.completed));
        self.health.versions = Vec::from_iter(changes.map(|it| VersionChange {
            version: it.version.into(),
            from_version: it.from_version.into(),
            start_time: it.started.map(timestamp),
            complete_time: it.completed.map(timestamp),
        }));
        let failing = version
            .conditions
            .is_true("Failing")
            .then(|| ("Failing", version.conditions.get("Failing")));
        self.add("ClusterVersion", "version", &version.conditions, failing.into_iter());
    }

    fn add<'a>(
        &mut self,
        kind: &str,
        name: &str,
        conditions: &Conditions,
        failing: impl Iterator<Item = (&'a str, Option<&'a Condition>)>,
    ) {
        let failing = Vec::from_iter(failing);
        let message = |(condition, state): (&str, Option<&Condition>)| ObjectCondition {
            kind: kind.into(),
            name: name.into(),
            condition: condition.into(),
            status: state.map_or("", |it| it.status.label()).into(),
            reason: state.map(|it| it.reason.clone()).unwrap_or_default(),
            message: state.map(|it| it.message.clone()).unwrap_or_default(),
            since: state.and_then(|it| it.since).map(timestamp),
            transitions: conditions.transitions().find(|it| it.0 == condition).map_or(0, |it| it.1),
            failing: failing.iter().any(|it| it.0 == condition),
        };
        let changed = conditions.iter().filter(|(_, it)| self.is_within(it.since));
        let changed =
            Vec::from_iter(changed.map(|(condition, state)| message((condition, Some(state)))));
        self.health.changed.extend(changed);
        self.health.failing.extend(failing.iter().copied().map(message));
    }
}

/// Returns how many there were.
fn keep_latest(conditions: &mut Vec<ObjectCondition>) -> u64 {
    let total = conditions.len() as u64;
    conditions.sort_by_key(|it| Reverse(it.since.map(|time| time.seconds)));
    conditions.truncate(MAX_LISTED);
    total
}

fn timestamp(seconds: UnixSeconds) -> Timestamp {
    Timestamp { seconds, nanos: 0 }
}
