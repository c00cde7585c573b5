//! Sets the caches up, and keeps them current.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use kube::api::GroupVersionKind;
use purser_controller::Discovery;
use purser_health_core::{ClusterVersion, Config, Installer, Operator, Selection};
use purser_service::health::LEASE_LABEL;
use purser_service::{Check, Cluster};
use serde_json::Value;

use super::leases::LeaseRecord;
use super::{ClusterFlags, ClusterState, KindInformer, Observer, Target, UpdateService, now};

const OPENSHIFT: &str = "config.openshift.io";

impl ClusterState {
    /// What a broken watch last knew is served for `grace`.
    pub(crate) fn new(
        cluster: Cluster,
        flags: ClusterFlags,
        config: Config,
        grace: Duration,
    ) -> Self {
        let installer = |name| {
            let config_maps = target("version", "", "ConfigMap", within("openshift-config"));
            KindInformer::new(Target { name: Some(name), ..config_maps }, grace)
        };
        let operators = |group, kind, chosen| {
            KindInformer::new(target("operators", group, kind, chosen), grace)
        };
        let versions = target("version", OPENSHIFT, "ClusterVersion", Selection::default());
        let leases = Selection { labels: Some(LEASE_LABEL.into()), ..within(&cluster.namespace) };
        let (system, own) = (within("kube-system"), within(&cluster.namespace));
        let workloads = [
            ("Deployment", config.deployments.unwrap_or_else(|| vec![system.clone(), own])),
            ("DaemonSet", config.daemon_sets.unwrap_or_else(|| vec![system.clone()])),
            ("StatefulSet", config.stateful_sets.unwrap_or_else(|| vec![system])),
        ];
        let workloads = workloads.into_iter().flat_map(|(kind, chosen)| {
            BTreeSet::from_iter(chosen).into_iter().map(move |it| (kind, it))
        });
        let kinds = config.kinds.into_iter().map(|rule| {
            let gvk = GroupVersionKind::gvk(&rule.group, &rule.version, &rule.kind);
            let selection = rule.selection.clone();
            (
                rule,
                KindInformer::new(
                    Target { purpose: "conditions", gvk, selection, name: None },
                    grace,
                ),
            )
        });
        Self {
            cluster_version: KindInformer::new(Target { name: Some("version"), ..versions }, grace),
            installers: [
                ("openshift-install", installer("openshift-install")),
                ("other", installer("openshift-install-manifests")),
            ],
            observer: Observer::new(flags.version_poll_interval, flags.version_settle_time, grace),
            update_service: (flags.update_service.zip(flags.update_channel))
                .map(|(url, channel)| UpdateService::new(url, channel, flags.update_poll_interval)),
            up_rule: config.operator_up,
            cluster_operators: operators(OPENSHIFT, "ClusterOperator", Selection::default()),
            workloads: workloads.map(|(kind, chosen)| operators("apps", kind, chosen)).collect(),
            api_services: (config.api_services)
                .then(|| operators("apiregistration.k8s.io", "APIService", Selection::default())),
            kinds: kinds.collect(),
            rendered: Default::default(),
            leases: KindInformer::new(
                target("health", "coordination.k8s.io", "Lease", leases),
                grace,
            ),
            discovery: Discovery::new(cluster.client.clone()),
            cluster,
        }
    }

    pub(crate) async fn watch(&self, ready: Check) -> Infallible {
        let mut loops: FuturesUnordered<_> = self.version_loops().into_iter().collect();
        loops.extend(self.condition_loops());
        loops.push(self.leases.watch(&self.discovery, |it, _| LeaseRecord::read(it)).boxed());
        tokio::join!(loops.next(), self.pass_when_answered(ready));
        std::future::pending().await
    }

    fn version_loops(&self) -> Vec<BoxFuture<'_, Infallible>> {
        let discovery = &self.discovery;
        let observe = async {
            self.cluster_version.answered().await;
            self.observer.run(&self.cluster, || self.is_plain()).await
        };
        let mut loops = vec![
            self.cluster_version.watch(discovery, |it, _| Some(ClusterVersion::read(it))).boxed(),
            observe.boxed(),
        ];
        for (_, installer) in &self.installers {
            let watch = async {
                self.cluster_version.informer.synced().await;
                installer.watch(discovery, |it, _| Some(Installer::read(it))).await
            };
            loops.push(watch.boxed());
        }
        if let Some(service) = &self.update_service {
            loops.push(service.run(&self.observer, || self.is_plain()).boxed());
        }
        loops
    }

    fn condition_loops(&self) -> Vec<BoxFuture<'_, Infallible>> {
        let mut loops = vec![self.watch_operators(&self.cluster_operators, |it| {
            Some(Operator::of_cluster_operator(it))
        })];
        for workloads in &self.workloads {
            loops.push(self.watch_operators(workloads, |it| match &*workloads.target.gvk.kind {
                "Deployment" => Some(Operator::of_deployment(it)),
                kind => Operator::of_pod_counts(kind, it),
            }));
        }
        if let Some(api_services) = &self.api_services {
            loops.push(self.watch_operators(api_services, Operator::of_api_service));
        }
        for (rule, informer) in &self.kinds {
            let parser = rule.clone();
            let watch = informer.watch_parsed(
                &self.discovery,
                move |json| parser.parse(json),
                |object, earlier| {
                    let mut health = rule.judge(object);
                    earlier.inspect(|earlier| {
                        health.conditions.continue_from(&earlier.conditions, now())
                    });
                    Some(health)
                },
            );
            loops.push(watch.boxed());
        }
        loops
    }

    fn watch_operators<'a>(
        &'a self,
        informer: &'a KindInformer<Operator>,
        read: impl Fn(&Value) -> Option<Operator> + Send + Sync + 'a,
    ) -> BoxFuture<'a, Infallible> {
        let watch = informer.watch(&self.discovery, move |object, earlier| {
            let mut operator = read(object)?;
            earlier
                .inspect(|earlier| operator.conditions.continue_from(&earlier.conditions, now()));
            Some(operator)
        });
        watch.boxed()
    }

    /// A refusal is an answer too: it is reported, and the rest still serve.
    async fn pass_when_answered(&self, ready: Check) {
        ready.fail("waiting for the API server");
        let operators = self.workloads.iter().chain(&self.api_services);
        join_all(operators.chain([&self.cluster_operators]).map(KindInformer::answered)).await;
        self.leases.answered().await;
        let _ = self.observer.latest.subscribe().wait_for(Option::is_some).await;
        ready.pass();
    }
}

fn target(purpose: &'static str, group: &str, kind: &str, selection: Selection) -> Target {
    Target { purpose, gvk: GroupVersionKind::gvk(group, "v1", kind), selection, name: None }
}

fn within(namespace: &str) -> Selection {
    Selection { namespace: Some(namespace.into()), labels: None }
}
