//! What the gateway knows of the cluster. Scrapes read these caches and never call the API server.

mod families;
mod flags;
mod health;
mod informers;
mod kind_informer;
mod leases;
mod observer;
mod poll;
mod updates;

use std::collections::BTreeMap;
use std::sync::Arc;

use purser_controller::Discovery;
use purser_health_core::{ClusterVersion, Installer, KindRule, ObjectHealth, Operator, UpRule};
use purser_proto::gateway::v1::HealthLease;
use purser_service::Cluster;

pub(crate) use self::flags::ClusterFlags;
use self::kind_informer::{KindInformer, Problem, Target};
use self::leases::LeaseRecord;
use self::observer::Observer;
use self::poll::Poll;
pub(crate) use self::poll::now;
use self::updates::UpdateService;

pub(crate) struct ClusterState {
    cluster: Cluster,
    discovery: Arc<Discovery>,
    cluster_version: KindInformer<ClusterVersion>,
    /// The installers' ConfigMaps, by the `type` that each stands for, in order of preference.
    installers: [(&'static str, KindInformer<Installer>); 2],
    observer: Observer,
    update_service: Option<UpdateService>,
    up_rule: UpRule,
    cluster_operators: KindInformer<Operator>,
    /// Deployments first.
    workloads: Vec<KindInformer<Operator>>,
    api_services: Option<KindInformer<Operator>>,
    kinds: Vec<(KindRule, KindInformer<ObjectHealth>)>,
    rendered: families::Rendered,
    leases: KindInformer<LeaseRecord>,
}

enum Platform {
    /// There may be a ClusterVersion that cannot be read, so nothing may stand in for it.
    Unknown,
    Managed(Arc<ClusterVersion>),
    Plain,
}

impl ClusterState {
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

    /// The operators by name, so that an object which two selections share appears once. One whose
    /// name an object of another kind has taken is named with its kind.
    fn operators(&self, platform: &Platform) -> BTreeMap<String, Arc<Operator>> {
        let mut all = BTreeMap::new();
        for watch in self.stand_ins(platform).chain([&self.cluster_operators]) {
            let kind = &watch.target.gvk.kind;
            for (key, operator) in watch.objects().unwrap_or_default() {
                let name = match all.get(&key.to_string()) {
                    Some((other, _)) if *other != kind => format!("{key} ({kind})"),
                    _ => key.to_string(),
                };
                all.insert(name, (kind, operator));
            }
        }
        all.into_iter().map(|(name, (_, operator))| (name, operator)).collect()
    }

    fn stand_ins(&self, platform: &Platform) -> impl Iterator<Item = &KindInformer<Operator>> {
        let is_plain = matches!(platform, Platform::Plain);
        self.workloads.iter().chain(&self.api_services).filter(move |_| is_plain)
    }

    pub(crate) fn leases(&self) -> Result<Vec<HealthLease>, String> {
        // A cache that has stopped would make every Lease look stale.
        if let Some(problem) = Problem::of(self.leases.informer.state()) {
            return Err(problem.message);
        }
        let records = self.leases.objects().unwrap_or_default();
        Ok(leases::ages(records.iter().map(|(_, it)| &**it).collect(), jiff::Timestamp::now()))
    }

    /// The watches that matter on this platform, each with its problem.
    fn watches(&self, platform: &Platform) -> Vec<(&Target, Option<Problem>)> {
        fn entry<V: PartialEq>(kind: &KindInformer<V>) -> (&Target, Option<Problem>) {
            (&kind.target, Problem::of(kind.informer.state()))
        }
        let mut watches = vec![entry(&self.cluster_version), entry(&self.cluster_operators)];
        // Most clusters lack these two, which is no fault.
        watches.retain(|(_, problem)| problem.as_ref().is_none_or(|it| it.cause != "missing"));
        if matches!(platform, Platform::Managed(_)) {
            watches.extend(self.installers.iter().map(|(_, kind)| entry(kind)));
        }
        watches.extend(self.stand_ins(platform).map(entry));
        watches.extend(self.kinds.iter().map(|(_, kind)| entry(kind)));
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
