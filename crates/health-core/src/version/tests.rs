use serde_json::json;

use super::*;

fn rows(version: &ClusterVersion) -> Vec<String> {
    let line = |row: VersionRow| {
        format!("{} {} from {} at {}", row.kind, row.version, row.from_version, row.time)
    };
    version.rows().into_iter().map(line).collect()
}

fn observed(sightings: &[(&str, bool)]) -> History {
    let mut history = History::default();
    for (now, (version, settled)) in (1..).zip(sightings) {
        history.observe(version, *settled, now);
    }
    history
}

fn states(history: &History) -> Vec<(&str, bool)> {
    history.entries().iter().map(|entry| (&*entry.release.version, entry.completed)).collect()
}

#[test]
fn an_object_without_a_status_has_empty_rows() {
    let version = ClusterVersion::read(&json!({}));
    assert_eq!(
        rows(&version),
        ["current  from  at 0", "cluster  from  at 0", "initial  from  at 0"]
    );
    assert_eq!(version.available_updates(), None);
}

#[test]
fn updates_are_counted_only_where_they_are_looked_for() {
    let updates = |object: Value| {
        let version = ClusterVersion::read(&object);
        version.available_updates().map(|(upstream, _, count)| format!("{upstream} {count}"))
    };
    let retrieved =
        |status| json!({"conditions": [{"type": "RetrievedUpdates", "status": status}]});
    assert_eq!(updates(json!({"status": retrieved("False")})), None);
    assert_eq!(updates(json!({"status": retrieved("True")})).unwrap(), "<default> 0");
    assert_eq!(updates(json!({"status": {"availableUpdates": [{}]}})).unwrap(), "<default> 1");
    assert_eq!(updates(json!({"spec": {"upstream": "u"}})).unwrap(), "u 0");
}

#[test]
fn servers_that_answer_in_turn_make_one_upgrade() {
    let mixed = [("1", false), ("2", false), ("1", false), ("2", false)];
    assert_eq!(states(&observed(&mixed)), [("2", false), ("1", true)]);

    let upgraded = observed(&[&mixed[..], &[("2", true), ("2", true)]].concat());
    let running = Release { version: "2".into(), created: Some(7), ..Release::default() };
    assert_eq!(
        rows(&ClusterVersion::observed(running, Some(9), Some(upgraded))),
        [
            "current 2 from 2 at 7",
            "cluster 2 from 1 at 9",
            "initial 1 from  at 9",
            "completed 2 from 1 at 5"
        ]
    );

    let rolled_back = observed(&[&mixed[..], &[("1", true)]].concat());
    assert_eq!(states(&rolled_back), [("1", true), ("2", false), ("1", true)]);
}

#[test]
fn an_unreadable_history_leaves_only_the_current_row() {
    let running = Release { version: "2".into(), ..Release::default() };
    assert_eq!(rows(&ClusterVersion::observed(running, Some(9), None)), ["current 2 from  at 0"]);
}

#[test]
fn a_long_history_keeps_its_ends_and_survives_storage() {
    let mut history = History::default();
    (0..250).for_each(|version| history.observe(&version.to_string(), true, version));
    let states = states(&history);
    assert_eq!((states.len(), states[0].0, states[99].0), (100, "249", "0"));
    assert_eq!(History::read(&history.to_json()), history);
}
