//! Where each Signer's CAs are published: a ClusterTrustBundle, and a ConfigMap in some namespaces.

mod bundle;
mod publish;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use purser_certs_core::Problem;
use purser_controller::{Collection, Discovery, Informer, ObjectKey, SyncState};
use serde::Deserialize;

pub(crate) use self::bundle::{Bundle, Namespaces};
use self::bundle::{bundle_name, digest, file_name};

/// Stands for the ClusterTrustBundles where a namespace is expected.
pub(crate) const CLUSTER: &str = "";
/// One name in every namespace, so that RBAC can hold us to it.
const CONFIG_MAP: &str = "purser-trust-bundle";
const GROUP: &str = "certificates.k8s.io";
const CLUSTER_BUNDLES: &str = "clustertrustbundles";
const LABEL: &str = "purser.dev/trust-bundle";

pub(crate) struct Trust {
    discovery: Arc<Discovery>,
    domains: Vec<String>,
    pub(crate) namespaces: Informer<NamespaceEntry>,
    /// The digest of each file that is named like one of ours.
    config_maps: Informer<BTreeMap<String, u64>>,
    cluster_bundles: Informer<u64>,
    /// Why the last write in a namespace failed. Only the leader knows.
    failures: Mutex<HashMap<String, String>>,
    /// For each file, a bundle and the first place that lacks it. Emptied by any change.
    checked: Mutex<HashMap<String, (Bundle, Option<String>)>>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Watches {
    pub(crate) namespaces: SyncState,
    config_maps: SyncState,
    cluster_bundles: SyncState,
}

#[derive(Debug, PartialEq)]
pub(crate) struct NamespaceEntry {
    pub(crate) labels: BTreeMap<String, String>,
    is_terminating: bool,
}

/// The fields that are read of all three kinds.
#[derive(Deserialize)]
struct Object {
    metadata: ObjectMeta,
    data: Option<BTreeMap<String, String>>,
    #[serde(default)]
    spec: BundleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BundleSpec {
    signer_name: String,
    trust_bundle: String,
}

impl Trust {
    pub(crate) fn new(discovery: Arc<Discovery>, domains: &[String]) -> Self {
        let (namespaces, config_maps, cluster_bundles, failures, checked) = Default::default();
        let domains = domains.to_vec();
        Self { discovery, domains, namespaces, config_maps, cluster_bundles, failures, checked }
    }

    /// `changed` gets a namespace or [`CLUSTER`], and whether the Namespace itself changed.
    pub(crate) async fn watch(&self, changed: impl Fn(&str, bool)) -> Infallible {
        let changed = |place: &str, is_namespace| {
            self.checked.lock().clear();
            changed(place, is_namespace);
        };
        let client = &self.discovery.client;
        let namespaces = Collection::of::<Namespace>(client, None).metadata_only(true).json();
        let namespace = |Object { metadata, .. }, _: Option<&_>| {
            let is_terminating = metadata.deletion_timestamp.is_some();
            Some(NamespaceEntry { labels: metadata.labels.unwrap_or_default(), is_terminating })
        };
        let config_maps = Collection::of::<ConfigMap>(client, None).named(CONFIG_MAP).json();
        let files = |Object { data, .. }, _: Option<&_>| {
            let ours = data.into_iter().flatten().filter(|(file, _)| self.is_our_file(file));
            Some(ours.map(|(file, pem)| (file, digest(&pem))).collect())
        };
        let bundles =
            Collection::discovered(&self.discovery, (GROUP, CLUSTER_BUNDLES), None, |it| {
                it.plural == CLUSTER_BUNDLES
            });
        let bundle = |Object { spec, .. }, _: Option<&_>| {
            self.is_our_file(&file_name(&spec.signer_name)).then(|| digest(&spec.trust_bundle))
        };
        tokio::select! {
            never = self.namespaces.run(namespaces, namespace, |it| changed(&it.key.name, true)) => never,
            never = self.config_maps.run(config_maps, files, |it| changed(&it.key.namespace, false)) => never,
            never = self.cluster_bundles.run(bundles.labels(LABEL).json(), bundle, |_| changed(CLUSTER, false)) => never,
        }
    }

    pub(crate) fn watches(&self) -> Watches {
        Watches {
            namespaces: self.namespaces.state(),
            config_maps: self.config_maps.state(),
            cluster_bundles: self.cluster_bundles.state(),
        }
    }

    /// Whether the bundle has been seen in every place where it belongs. A copy elsewhere does not
    /// matter, or any tenant could hold up a rotation with one that cannot be removed.
    pub(crate) fn check(&self, bundle: &Bundle) -> Result<(), Problem> {
        let remedy = "if this lasts, check csr-signer's roles, and quotas and admission policies";
        let Watches { namespaces, config_maps, cluster_bundles } = self.watches();
        let in_namespaces = namespaces.problem().or(config_maps.problem());
        let in_namespaces = in_namespaces.filter(|_| bundle.namespaces != Namespaces::None);
        if let Some(cause) = cluster_bundles.problem().or(in_namespaces) {
            return Err(Problem { reason: "CannotWatch", message: cause.into(), remedy });
        }
        let mut checked = self.checked.lock();
        let known = checked.get(&bundle.file).filter(|(known, _)| known == bundle);
        let lacking = known.map_or_else(|| self.first_lacking(bundle), |(_, place)| place.clone());
        checked.insert(bundle.file.clone(), (bundle.clone(), lacking.clone()));
        let Some(place) = lacking else { return Ok(()) };
        Err(match self.failures.lock().get(&place) {
            Some(failure) => Problem { reason: "CallRefused", message: failure.clone(), remedy },
            None => Problem { reason: "Publishing", message: "it is being written".into(), remedy },
        })
    }

    fn first_lacking(&self, bundle: &Bundle) -> Option<String> {
        let held = self.cluster_bundles.get(&ObjectKey::new("", &bundle_name(&bundle.signer_name)));
        if self.cluster_bundles.state() == SyncState::Synced
            && held.as_deref().copied() != bundle.for_cluster().as_deref().map(digest)
        {
            return Some(CLUSTER.into());
        }
        self.namespaces.read(|all| {
            let mut live = all.range(..).filter(|(_, namespace)| !namespace.is_terminating);
            let lacking = live.find(|(key, namespace)| {
                let held = self.files_in(&key.name).get(&bundle.file).copied();
                bundle.belongs_in(namespace, held.is_some()) && held != Some(bundle.digest)
            });
            lacking.map(|(key, _)| key.name.to_string())
        })
    }

    fn files_in(&self, namespace: &str) -> Arc<BTreeMap<String, u64>> {
        self.config_maps.get(&ObjectKey::new(namespace, CONFIG_MAP)).unwrap_or_default()
    }

    /// A long domain is cut short in a file's name.
    fn is_our_file(&self, file: &str) -> bool {
        let has_domain = |domain: &String| file.starts_with(&format!("{domain:.80}_"));
        file.ends_with(".pem") && self.domains.iter().any(has_domain)
    }
}
