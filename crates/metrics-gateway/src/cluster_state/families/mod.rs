//! The caches as metrics.

mod objects;
mod operators;
mod version;

pub(super) use self::objects::Rendered;
use super::{ClusterState, Platform};
use crate::exposition::{Family, Labels};

impl ClusterState {
    pub(crate) fn families(&self) -> Vec<Family> {
        let platform = self.platform();
        let mut families = version::families(self, &platform);
        families.extend(operators::families(self, &platform));
        families.extend(objects::families(self));
        families.extend(inputs(self, &platform));
        families
    }
}

fn inputs(view: &ClusterState, platform: &Platform) -> [Family; 3] {
    let mut up = Family::gauge("purser_watch_up", "Whether the gateway is watching the kind.");
    let mut errors = Family::gauge("purser_watch_error", "Why the gateway cannot watch the kind.");
    let mut polls = Family::gauge("purser_poll_up", "Whether the last poll worked.");
    for (target, problem) in view.watches(platform) {
        let labels = Labels::new([
            ("purpose", target.purpose),
            ("group", &target.gvk.group),
            ("kind", &target.gvk.kind),
            ("scope", &target.scope()),
        ]);
        up.sample(&labels, u8::from(problem.is_none()));
        if let Some(problem) = problem {
            errors.sample(&labels.with("cause", problem.cause), 1);
        }
    }
    for poll in view.polls(platform) {
        if let Some(outcome) = poll.outcome() {
            polls.sample(&Labels::new([("poll", poll.name)]), u8::from(outcome.is_ok()));
        }
    }
    [up, errors, polls]
}
