//! Watches whichever kinds some API groups have. They are discovered, since they come and go with their CRDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Client;
use kube::api::DynamicObject;
use purser_controller::{Collection, Discovery, ServedKind, SpawnedInformer};
use purser_service::error_chain;

/// What to keep of each object of one kind.
pub(super) type Projection<V> = Box<dyn Fn(&DynamicObject) -> V + Send>;
/// Takes our cluster's name, an API group and a kind. `None` if the kind is of no use.
pub(super) type Choose<V> = fn(Arc<str>, &str, &str) -> Option<Projection<V>>;

pub(super) struct KindWatcher<V> {
    discovery: Arc<Discovery>,
    cluster: Arc<str>,
    groups: Vec<&'static str>,
    choose: Choose<V>,
    /// The informers, by the path of their kind.
    informers: BTreeMap<String, SpawnedInformer<V>>,
}

impl<V: PartialEq + Send + Sync + 'static> KindWatcher<V> {
    pub(super) fn new(
        client: Client,
        cluster: Arc<str>,
        groups: &[&'static str],
        choose: Choose<V>,
    ) -> Self {
        Self {
            discovery: Discovery::new(client),
            cluster,
            groups: groups.into(),
            choose,
            informers: BTreeMap::new(),
        }
    }

    /// The values of all objects, or an error if any may be missing.
    pub(super) async fn current(&mut self) -> Result<Vec<Arc<V>>, String> {
        let kinds = self.discover().await.map_err(|error| error_chain(&error))?;
        let mut before = std::mem::take(&mut self.informers);
        for (kind, project) in kinds {
            let informer = before.remove(&kind.path(None)).unwrap_or_else(|| {
                let all = Collection::at(&self.discovery.client, kind.path(None)).optional();
                SpawnedInformer::start(all.json(), move |object, _| Some(project(&object)))
            });
            self.informers.insert(kind.path(None), informer);
        }
        let mut values = Vec::new();
        for informer in self.informers.values() {
            values.extend(informer.current().await?);
        }
        Ok(values)
    }

    /// Whether the last look found a kind in this group.
    pub(super) fn has_kind_in(&self, group: &str) -> bool {
        self.informers.keys().any(|path| path.split('/').nth(2) == Some(group))
    }

    /// Each kind in the most preferred version that has it.
    async fn discover(&self) -> kube::Result<Vec<(ServedKind, Projection<V>)>> {
        let mut kinds = BTreeMap::new();
        for group in &self.groups {
            let served = self.discovery.covering(group).await?;
            served.require_complete(group)?;
            for kind in served.kinds(group) {
                if let Some(project) = (self.choose)(self.cluster.clone(), group, &kind.kind) {
                    kinds
                        .entry((group, kind.kind.clone()))
                        .or_insert_with(|| (kind.clone(), project));
                }
            }
        }
        Ok(kinds.into_values().collect())
    }
}
