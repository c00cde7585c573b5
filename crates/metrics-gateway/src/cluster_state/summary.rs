//! The cluster in short, for people.

use std::collections::BTreeMap;

use purser_health_core::{Condition, UnixSeconds, Verdict};

use super::{ClusterState, Platform};

#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) version: Option<String>,
    pub(crate) updating_to: Option<String>,
    /// How many operators and other objects were looked at.
    pub(crate) objects: usize,
    /// The most recent first.
    pub(crate) failing: Vec<Failing>,
    /// What cannot be read, and why.
    pub(crate) unreadable: Vec<(String, String)>,
}

pub(crate) struct Failing {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) condition: String,
    /// `None` if the object should have it and does not.
    pub(crate) state: Option<Condition>,
}

impl Failing {
    fn new(kind: &str, name: &str, (condition, state): (&str, Option<&Condition>)) -> Self {
        let (kind, name, condition) = (kind.into(), name.into(), condition.into());
        Self { kind, name, condition, state: state.cloned() }
    }

    pub(crate) fn since(&self) -> Option<UnixSeconds> {
        self.state.as_ref()?.since
    }
}

impl ClusterState {
    pub(crate) fn summary(&self) -> Summary {
        let platform = self.platform();
        let mut summary = Summary { unreadable: self.unreadable(&platform), ..Summary::default() };
        if let Some(version) = self.version(&platform) {
            let updating = version.rows().into_iter().find(|row| row.kind == "updating");
            summary.version = Some(version.running.version.clone());
            summary.updating_to = updating.map(|row| row.version.into());
            if version.conditions.is_true("Failing") {
                let failing = ("Failing", version.conditions.get("Failing"));
                summary.failing.push(Failing::new("ClusterVersion", "version", failing));
            }
        }
        for (name, operator) in self.operators(&platform) {
            summary.objects += 1;
            summary
                .failing
                .extend(operator.failing().map(|it| Failing::new("Operator", &name, it)));
        }
        for (rule, informer) in &self.kinds {
            let mut unreadable = BTreeMap::<_, Vec<_>>::new();
            for (key, health) in informer.objects().unwrap_or_default() {
                summary.objects += 1;
                let failing = |it| Failing::new(&rule.kind, &key.to_string(), it);
                summary.failing.extend(rule.failing(&health).map(failing));
                if let Verdict::Unreadable(why) = health.verdict {
                    unreadable.entry(why).or_default().push(key);
                }
            }
            summary.unreadable.extend(unreadable.into_iter().map(|(why, keys)| {
                let others =
                    Some(keys.len() - 1).filter(|it| *it > 0).map(|it| format!(" and {it} more"));
                (
                    format!("{} {}{}", rule.kind, keys[0], others.unwrap_or_default()),
                    why.to_string(),
                )
            }));
        }
        summary.failing.sort_by_key(|failing| std::cmp::Reverse(failing.since()));
        summary
    }

    fn unreadable(&self, platform: &Platform) -> Vec<(String, String)> {
        let watches = self.watches(platform).into_iter();
        let watches =
            watches.filter_map(|(it, problem)| Some((it.gvk.kind.clone(), problem?.message)));
        let polls = self.polls(platform).into_iter();
        watches.chain(polls.filter_map(|it| Some((it.name.into(), it.outcome()?.err()?)))).collect()
    }
}
