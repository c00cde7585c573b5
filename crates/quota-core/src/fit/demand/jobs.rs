//! Jobs, and CronJobs by one run.

use serde_json::Value;

use super::{Demand, Expansion, Subject, Unit, Way, whole};
use crate::fit::array;
use crate::fit::manifest::{Hook, Problem};
use crate::{Detail, Kind};

impl<'a> Expansion<'a, '_> {
    pub(super) fn job(&mut self, subject: &Subject<'a, '_>) -> Result<(), Problem> {
        let (hook, stored) = (subject.item.hook, subject.stored_value());
        // A Job's template cannot change, and one that has finished does not run again unless it is a hook.
        if hook.is_none() && is_finished(stored) {
            return Ok(());
        }
        let (mut demand, pods) = self.with_own_pods(subject)?;
        let mut done = whole(&stored["status"]["succeeded"]).unwrap_or(0);
        if let Some(hook) = hook {
            (demand.old, done) = (pods, 0);
            demand.way = if hook == Hook::Before { Way::Beforehand } else { Way::Scale };
        } else {
            demand.add_pods(pods, |_| true);
        }
        self.run_once(subject, demand, done, subject.spec["suspend"] == true)
    }

    pub(super) fn cron_job(&mut self, subject: &Subject<'a, '_>) -> Result<(), Problem> {
        let spec = subject
            .field("spec.jobTemplate.spec")
            .ok_or(Problem::Missing("spec.jobTemplate.spec"))?;
        let run = Subject { spec, stored: subject.stored.clone(), ..*subject };
        let (label, kind, is_suspended) =
            (&subject.item.label, Kind::new("batch", "jobs"), subject.spec["suspend"] == true);
        // A run that is under way is already in the usage, and stands for the next.
        let jobs = self.list(&kind, Detail::Whole).map(|it| subject.owned(it)).unwrap_or_default();
        let running = jobs.iter().copied().find(|it| !is_finished(it.value()) && !is_suspended);
        let listed = self.stored_pods();
        let pods_of = |job| listed.as_ref().map(|it| it.children_of(job)).unwrap_or_default();
        let pods = running.map(pods_of).unwrap_or_default();
        let sample = running
            .into_iter()
            .chain(jobs)
            .find_map(|job| Some((*pods_of(job).first()?, &job.value()["spec"]["template"])));
        self.push(label, Unit::counted(kind), u64::from(!is_suspended), Way::Scale).current =
            Vec::from_iter(running);
        let unit = self.pod(label, run.template()?, sample)?;
        let mut demand = self.demand(label, unit, 0, Way::Scale);
        demand.add_pods(pods, |_| false);
        self.run_once(&run, demand, 0, is_suspended)
    }

    fn run_once(
        &mut self,
        job: &Subject<'a, '_>,
        mut demand: Demand<'a>,
        done: u64,
        is_suspended: bool,
    ) -> Result<(), Problem> {
        let parallelism = job.count("spec.parallelism")?.unwrap_or(1);
        let left = job.count("spec.completions")?.unwrap_or(parallelism).saturating_sub(done);
        let left = if is_suspended || parallelism == 0 { 0 } else { left };
        demand.count = parallelism.min(left);
        // A pod that has finished keeps its object count and its volumes.
        let remains =
            demand.unit.parts.iter().filter(|it| !it.0.is_resource_claims()).map(|(kind, it)| {
                (kind.clone(), if kind.is_claims() { it.clone() } else { it.count_only() })
            });
        let remains = Unit { parts: remains.collect(), ..Unit::default() };
        let finished =
            if matches!(demand.way, Way::Beforehand) { left } else { left - demand.count };
        self.demands.push(demand);
        if finished > 0 {
            self.push(&job.item.label, remains, finished, Way::Scale);
        }
        Ok(())
    }
}

fn is_finished(job: &Value) -> bool {
    let mut conditions = array(&job["status"]["conditions"]).iter();
    conditions
        .any(|it| (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True")
}
