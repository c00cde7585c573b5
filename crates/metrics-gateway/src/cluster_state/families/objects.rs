//! The `purser_object_*` families: conditions of any kind.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use purser_controller::ObjectKey;
use purser_health_core::{KindRule, ObjectHealth, Verdict};

use crate::cluster_state::ClusterState;
use crate::exposition::{Family, Labels, Samples};

struct Families {
    up: Family,
    stale: Family,
    unreadable: Family,
    failing: Family,
    conditions: Family,
    since: Family,
    transitions: Family,
}

/// A change to one object has so many written and compressed again.
const OBJECTS_IN_CHUNK: usize = 64;

/// The series of the last scrape, by kind and position. Few objects change between two scrapes.
#[derive(Default)]
pub(in crate::cluster_state) struct Rendered(Mutex<HashMap<(usize, usize), Chunk>>);

struct Chunk {
    objects: Vec<Arc<ObjectHealth>>,
    samples: [Samples; 7],
}

pub(super) fn families(view: &ClusterState) -> [Family; 7] {
    let (mut families, mut chunks) = (Families::new().into_array(), view.rendered.0.lock());
    let mut before = std::mem::take(&mut *chunks);
    for (kind, (rule, informer)) in view.kinds.iter().enumerate() {
        for (position, objects) in
            informer.objects().unwrap_or_default().chunks(OBJECTS_IN_CHUNK).enumerate()
        {
            let is_same = |it: &Chunk| {
                it.objects.iter().map(Arc::as_ptr).eq(objects.iter().map(|it| Arc::as_ptr(&it.1)))
            };
            let chunk = before
                .remove(&(kind, position))
                .filter(is_same)
                .unwrap_or_else(|| render(rule, objects));
            families.iter_mut().zip(&chunk.samples).for_each(|(family, it)| family.add_kept(it));
            chunks.insert((kind, position), chunk);
        }
    }
    families
}

fn render(rule: &KindRule, objects: &[(ObjectKey, Arc<ObjectHealth>)]) -> Chunk {
    let (mut families, kind) =
        (Families::new(), Labels::new([("group", &rule.group), ("kind", &rule.kind)]));
    for (key, health) in objects {
        families.add(
            &kind.clone().with("namespace", &key.namespace).with("name", &key.name),
            rule,
            health,
        );
    }
    Chunk {
        objects: objects.iter().map(|it| it.1.clone()).collect(),
        samples: families.into_array().map(Family::keep),
    }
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

    fn into_array(self) -> [Family; 7] {
        let Self { up, stale, unreadable, failing, conditions, since, transitions } = self;
        [up, stale, unreadable, failing, conditions, since, transitions]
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
