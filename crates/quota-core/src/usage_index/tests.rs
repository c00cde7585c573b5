use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::UsageIndex;
use crate::testing::{object, seeded, timestamp};
use crate::{Measure, Object, ObjectKey, Quantity, Scope};

const NAMESPACES: &[&str] = &["a", "b"];

#[derive(Clone, Debug)]
enum Step {
    Apply(Object),
    Delete(Object),
    /// A list, and whether it reached its end.
    List(Vec<Object>, bool),
    Wait,
}

prop_compose! {
    fn pods()(
        namespace in select(NAMESPACES),
        (name, uid) in (0..5_u8, 0..2_u8),
        memory in select(&["0", "1Mi", "1024k", "128e3", "1500m", "7Ei"][..]),
        class in select(&["", "high", "low"][..]),
        phase in select(&["Running", "Running", "Failed"][..]),
        deadline in prop::option::of(Just(5)),
        deleted in prop::option::of(0_i64..8),
    ) -> Object {
        object("pods", &json!({
            "metadata": {
                "namespace": namespace, "name": name.to_string(), "uid": uid.to_string(),
                "deletionTimestamp": deleted.map(timestamp), "deletionGracePeriodSeconds": 1,
            },
            "spec": {
                "containers": [{"resources": {"requests": {"memory": memory}}}],
                "priorityClassName": class, "activeDeadlineSeconds": deadline,
            },
            "status": {"phase": phase},
        }))
    }
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => pods().prop_map(Step::Apply),
        2 => pods().prop_map(Step::Delete),
        1 => (prop::collection::vec(pods(), 0..6), any::<bool>()).prop_map(|(pods, ended)| Step::List(pods, ended)),
        1 => Just(Step::Wait),
    ]
}

fn measures() -> Vec<Measure> {
    let not_high = Scope {
        name: "PriorityClass".into(),
        operator: "NotIn".into(),
        values: vec!["high".into()],
    };
    let scopes =
        [vec![], vec![Scope::exists("BestEffort")], vec![Scope::exists("Terminating"), not_high]];
    (scopes.map(Arc::from).iter())
        .flat_map(|scopes| {
            ["pods", "count/pods", "memory"].map(|name| Measure::of(name, scopes).unwrap())
        })
        .collect()
}

/// The index beside a plain map of the same objects.
#[derive(Default)]
struct Both {
    index: UsageIndex,
    plain: BTreeMap<ObjectKey, Object>,
    changes: Vec<super::UsageChange>,
    now: i64,
}

impl Both {
    fn take(&mut self, step: Step) {
        match step {
            Step::Apply(pod) => {
                self.plain.insert(pod.key(), pod.clone());
                self.index.apply(pod, self.now, &mut self.changes);
            }
            Step::Delete(pod) => {
                self.plain.remove(&pod.key());
                self.index.remove(&pod.namespace, &pod.name, &mut self.changes);
            }
            Step::List(pods, ended) => {
                self.index.begin_list();
                pods.iter().for_each(|pod| self.take(Step::Apply(pod.clone())));
                if ended {
                    self.plain = pods.into_iter().map(|pod| (pod.key(), pod)).collect();
                    self.index.end_list(&mut self.changes);
                }
            }
            Step::Wait => {
                self.now += 2;
                self.index.lapse(self.now, &mut self.changes);
            }
        }
    }

    fn recount(&self, namespace: &str, measure: &Measure) -> Quantity {
        let pods = self.plain.values().filter(|pod| pod.namespace == namespace);
        pods.map(|pod| measure.amount(&pod.clone().aged(self.now).object_usage)).sum()
    }

    fn sum_of_changes(&self, namespace: &str, measure: &Measure) -> Quantity {
        let amount = |object_usage: &Option<Arc<_>>| {
            object_usage.as_deref().map_or(Quantity::ZERO, |it| measure.amount(it))
        };
        let changes = self.changes.iter().filter(|change| *change.namespace == *namespace);
        changes.map(|change| amount(&change.after) - amount(&change.before)).sum()
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn running_totals_equal_a_recount_after_any_events_and_relists(steps in prop::collection::vec(steps(), 1..40)) {
        let (mut both, measures) = (Both::default(), measures());
        for step in steps {
            both.take(step);
            prop_assert_eq!(both.index.len(), both.plain.len());
            for (namespace, measure) in NAMESPACES.iter().flat_map(|it| measures.iter().map(move |m| (it, m))) {
                let recount = both.recount(namespace, measure);
                prop_assert_eq!(both.index.total(namespace, measure), recount);
                prop_assert_eq!(both.sum_of_changes(namespace, measure), recount);
            }
        }

        // The spelling too depends only on what is there, not on how it came to be.
        let mut fresh = Both { now: both.now, ..Both::default() };
        fresh.take(Step::List(both.plain.values().rev().cloned().collect(), true));
        for measure in &measures {
            prop_assert_eq!(both.index.total("a", measure).to_string(), fresh.index.total("a", measure).to_string());
        }

        both.take(Step::List(Vec::new(), true));
        let UsageIndex { namespaces, usages, lapses, .. } = both.index;
        prop_assert!(namespaces.is_empty() && usages.is_empty() && lapses.is_empty());
    }
}
