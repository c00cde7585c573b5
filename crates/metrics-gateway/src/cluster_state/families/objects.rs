//! The `purser_object_*` families: conditions of any kind.

use purser_health_core::{KindRule, ObjectHealth, Verdict};

use crate::cluster_state::ClusterState;
use crate::exposition::{Family, Labels};

struct Families {
    up: Family,
    stale: Family,
    unreadable: Family,
    failing: Family,
    conditions: Family,
    since: Family,
    transitions: Family,
}

pub(super) fn families(view: &ClusterState) -> [Family; 7] {
    let mut families = Families::new();
    for (rule, informer) in &view.kinds {
        let kind = Labels::new([("group", &rule.group), ("kind", &rule.kind)]);
        for (key, health) in informer.objects().unwrap_or_default() {
            let object = kind.clone().with("namespace", &key.namespace).with("name", &key.name);
            families.add(&object, rule, &health);
        }
    }
    let Families { up, stale, unreadable, failing, conditions, since, transitions } = families;
    [up, stale, unreadable, failing, conditions, since, transitions]
}

impl Families {
    fn new() -> Self {
        Self {
            up: Family::gauge("purser_object_up", "Whether the object is up, by its kind's rule."),
            stale: Family::gauge(
                "purser_object_stale",
                "The object's conditions describe an older spec, so whether it is up is unknown.",
            ),
            unreadable: Family::gauge(
                "purser_object_unreadable",
                "Why the object's conditions cannot be read, so that whether it is up is unknown.",
            ),
            failing: Family::gauge(
                "purser_object_condition_failing",
                "A condition that is not as its kind's rule wants it.",
            ),
            conditions: Family::gauge(
                "purser_object_condition",
                "A condition with its present status: True, False or Unknown.",
            ),
            since: Family::gauge(
                "purser_object_condition_last_transition_timestamp_seconds",
                "Since when the condition has had its status.",
            ),
            transitions: Family::counter(
                "purser_object_condition_transitions_total",
                "How often the condition changed status while this gateway watched.",
            ),
        }
    }

    fn add(&mut self, object: &Labels, rule: &KindRule, health: &ObjectHealth) {
        let of = |condition| object.clone().with("condition", condition);
        match health.verdict {
            Verdict::Up => self.up.sample(object, 1),
            Verdict::Down => self.up.sample(object, 0),
            Verdict::Stale => self.stale.sample(object, 1),
            Verdict::Unreadable(why) => {
                self.unreadable.sample(&object.clone().with("cause", why.label()), 1)
            }
        }
        for (name, _) in rule.failing(health) {
            self.failing.sample(&of(name), 1);
        }
        for (name, condition) in health.conditions.iter() {
            let labels = of(name);
            if let Some(since) = condition.since {
                self.since.sample(&labels, since);
            }
            let labels = labels.with("status", condition.status.label());
            self.conditions.sample(&labels.with("reason", &condition.reason), 1);
        }
        for (name, count) in health.conditions.transitions() {
            self.transitions.sample(&of(name), count);
        }
    }
}
