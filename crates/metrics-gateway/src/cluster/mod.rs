//! What the gateway knows of the cluster. Scrapes read these caches and never call the API server.

mod families;
mod flags;
mod follow;
mod leases;
mod observer;
mod poll;
mod summary;
mod updates;
mod watched;

use std::collections::BTreeMap;
use std::sync::Arc;

use purser_health_core::{
    ClusterVersion, Installer, KindRule, Operator, UnixSeconds, UpRule, Verdict,
};
use purser_proto::gateway::v1::HealthLease;
use purser_service::Cluster;

pub(crate) use self::flags::ClusterFlags;
use self::leases::Stamp;
use self::observer::Observer;
use self::poll::Poll;
pub(crate) use self::summary::{Failing, Summary};
use self::updates::UpdateService;
use self::watched::{Problem, Target, Watched};

pub(crate) struct ClusterView {
    cluster: Cluster,
    cluster_version: Watched<ClusterVersion>,
    /// By the `type` that each stands for, in order of preference.
    installers: [(&'static str, Watched<Installer>); 2],
    observer: Observer,
    update_service: Option<UpdateService>,
    up_rule: UpRule,
    cluster_operators: Watched<Operator>,
    deployments: Vec<Watched<Operator>>,
    api_services: Option<Watched<Operator>>,
    kinds: Vec<(KindRule, Watched<Verdict>)>,
    leases: Watched<Stamp>,
}

enum Platform {
    /// There may be a ClusterVersion that cannot be read, so nothing may stand in for it.
    Unknown,
    Managed(Arc<ClusterVersion>),
    Plain,
}

impl ClusterView {
    fn platform(&self) -> Platform {
        match self.cluster_version.object() {
            None => Platform::Unknown,
            Some(Some(version)) => Platform::Managed(version),
            Some(None) => Platform::Plain,
        }
    }

    fn is_plain(&self) -> bool {
        matches!(self.platform(), Platform::Plain)
    }

    fn version(&self, platform: &Platform) -> Option<Arc<ClusterVersion>> {
        match platform {
            Platform::Unknown => None,
            Platform::Managed(version) => Some(version.clone()),
            Platform::Plain => self.observer.current().map(|seen| {
                Arc::new(ClusterVersion::observed(seen.running, seen.created, seen.history))
            }),
        }
    }

    /// By name, so that an object which two selections share appears once.
    fn operators(&self, platform: &Platform) -> BTreeMap<String, Arc<Operator>> {
        let watches = self.stand_ins(platform).chain([&self.cluster_operators]);
        let objects = watches.filter_map(Watched::objects).flatten();
        objects.map(|(key, operator)| (key.to_string(), operator)).collect()
    }

    fn stand_ins(&self, platform: &Platform) -> impl Iterator<Item = &Watched<Operator>> {
        let is_plain = matches!(platform, Platform::Plain);
        self.deployments.iter().chain(&self.api_services).filter(move |_| is_plain)
    }

    pub(crate) fn leases(&self) -> Result<Vec<HealthLease>, String> {
        // A cache that has stopped would make every Lease look stale.
        if let Some(problem) = self.leases.problem() {
            return Err(problem.message);
        }
        let stamps = self.leases.objects().unwrap_or_default();
        Ok(leases::ages(stamps.iter().map(|(_, it)| &**it).collect(), jiff::Timestamp::now()))
    }

    /// The watches that matter on this platform, each with its problem.
    fn watches(&self, platform: &Platform) -> Vec<(&Target, Option<Problem>)> {
        fn entry<V: PartialEq>(watched: &Watched<V>) -> (&Target, Option<Problem>) {
            (&watched.target, watched.problem())
        }
        let mut watches = vec![entry(&self.cluster_version), entry(&self.cluster_operators)];
        // Most clusters lack these two, which is no fault.
        watches.retain(|(_, problem)| !problem.as_ref().is_some_and(Problem::is_missing));
        if matches!(platform, Platform::Managed(_)) {
            watches.extend(self.installers.iter().map(|(_, watched)| entry(watched)));
        }
        watches.extend(self.stand_ins(platform).map(entry));
        watches.extend(self.kinds.iter().map(|(_, watched)| entry(watched)));
        watches.push(entry(&self.leases));
        watches
    }

    /// The polls that matter on this platform.
    fn polls(&self, platform: &Platform) -> Vec<&Poll> {
        let mut polls = vec![&self.observer.version_poll];
        if matches!(platform, Platform::Plain) {
            polls.push(&self.observer.history_poll);
            polls.extend(self.update_service.as_ref().map(|service| &service.poll));
        }
        polls
    }
}

pub(crate) fn now() -> UnixSeconds {
    jiff::Timestamp::now().as_second()
}
