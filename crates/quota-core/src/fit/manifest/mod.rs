//! The objects that someone means to apply.
//!
//! Limits: 64 MiB with YAML aliases expanded, 253 bytes a name, 50,000 maps an object and 256
//! containers a pod. A namespace's LimitRanges may have 256 bounds, and 64 defaults of 4 KiB in all.

mod essentials;
mod helm;
mod item;
mod signs;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub use self::essentials::essentials;
pub(super) use self::helm::Hook;
pub(super) use self::item::{Item, Problem};
pub(super) use self::signs::sign;
use super::{ApiKind, Fit, Snapshot};

/// The groups of Kubernetes itself that have a dot, less the `.k8s.io` that they all end in.
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// An object of a manifest that cannot be checked.
#[derive(Debug, thiserror::Error)]
#[error("{object}: {problem}")]
pub struct ManifestError {
    object: String,
    problem: Problem,
}

impl ManifestError {
    pub(super) fn new(object: &str, problem: impl Into<Problem>) -> Self {
        Self { object: object.into(), problem: problem.into() }
    }
}

/// A set of objects. Of two with the same identity the later counts, as with `kubectl apply`.
#[derive(Debug, Default)]
pub struct Manifest {
    items: Vec<Item>,
    /// The positions of the items of each kind.
    by_kind: HashMap<String, Vec<usize>>,
    notes: Vec<String>,
    /// The pods of its workloads are read even where no quota counts them.
    pub(super) reads_every_pod: bool,
}

/// The items of each namespace, with their kinds.
pub(super) type Placed<'a> = BTreeMap<&'a str, Vec<(&'a Item, ApiKind)>>;

/// The spec of a CustomResourceDefinition, without its schemas.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Definition {
    group: String,
    scope: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Version {
    name: String,
    subresources: Option<BTreeMap<String, Option<Empty>>>,
}

#[derive(Deserialize, Serialize)]
struct Empty {}

impl Manifest {
    /// Reads one JSON object from each text. Those without a namespace go to `namespace`.
    pub fn parse<'a>(
        objects: impl IntoIterator<Item = &'a str>,
        namespace: &str,
    ) -> Result<Self, ManifestError> {
        let parse = |(index, json)| {
            Item::parse(json, namespace)
                .map_err(|it| ManifestError::new(&format!("object {}", index + 1), it))
        };
        let mut items =
            objects.into_iter().enumerate().map(parse).collect::<Result<Vec<_>, _>>()?;
        if let Some(first) = items.iter().find(|it| it.is_from_helm) {
            let home = helm::home(&items).filter(|_| namespace == "default").unwrap_or(namespace);
            items.insert(0, Item::of(helm::release_secret(), home).map_err(|it| first.blame(it))?);
        }
        Ok(Self::of(items))
    }

    pub(super) fn of(items: Vec<Item>) -> Self {
        let (mut manifest, mut positions) = (Self::default(), HashMap::new());
        for (index, mut item) in items.into_iter().enumerate() {
            item.position = match item.hook {
                None => index + 1,
                Some(Hook::After) => usize::MAX,
                Some(_) => 0,
            };
            if item.hook == Some(Hook::NotInstalled) {
                manifest
                    .notes
                    .push(format!("{} is left out: Helm does not install this hook", item.label));
                continue;
            }
            let identity =
                [item.group(), &item.kind, &item.namespace, &item.name].map(String::from);
            let position = *positions.entry(identity).or_insert(manifest.items.len());
            match manifest.items.get_mut(position).filter(|_| !item.name.is_empty()) {
                Some(earlier) => *earlier = item,
                None => {
                    manifest
                        .by_kind
                        .entry(item.kind.clone())
                        .or_default()
                        .push(manifest.items.len());
                    manifest.items.push(item);
                }
            }
        }
        manifest
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.items.iter().map(|it| it.namespace.as_str()).collect()
    }

    pub(super) fn of_kind<'a>(&'a self, group: &str, kind: &str) -> impl Iterator<Item = &'a Item> {
        let items = self.by_kind.get(kind).into_iter().flatten().map(|it| &self.items[*it]);
        items.filter(move |it| it.group() == group)
    }

    /// The items that may create something in a namespace.
    pub(super) fn by_namespace(
        &self,
        snapshot: &Snapshot,
        fit: &mut Fit,
    ) -> Result<Placed<'_>, ManifestError> {
        fit.notes.extend(self.notes.iter().cloned());
        let (defined, mut placed) = (self.defined_kinds()?, Placed::new());
        for item in &self.items {
            let version = item.api_version.rsplit('/').next().unwrap_or_default();
            let mut kinds = defined
                .get(item.group())
                .into_iter()
                .flatten()
                .chain(snapshot.kinds_of(item.group()));
            match kinds.find(|it| it.kind == item.kind && it.version == version) {
                Some(kind) if kind.is_namespaced || item.has_signs_of_pods(kind) => {
                    placed.entry(&item.namespace).or_default().push((item, kind.clone()));
                }
                Some(_) => {}
                None if is_built_in(item.group()) => return Err(item.blame(Problem::NoSuchKind)),
                None => fit.doubt(
                    &item.label,
                    format!("the cluster has no {} in {}", item.kind, item.api_version),
                ),
            }
        }
        Ok(placed)
    }

    /// By group, the kinds whose CRDs come with the manifest.
    fn defined_kinds(&self) -> Result<HashMap<String, Vec<ApiKind>>, ManifestError> {
        let mut kinds = HashMap::<_, Vec<_>>::new();
        for item in self.of_kind("apiextensions.k8s.io", "CustomResourceDefinition") {
            let Definition { group, scope, names, versions } =
                Definition::deserialize(&item.value()["spec"]).map_err(|it| item.blame(it))?;
            kinds.entry(group.clone()).or_default().extend(versions.into_iter().map(|version| {
                ApiKind {
                    group: group.clone(),
                    version: version.name,
                    kind: names.kind.clone(),
                    plural: names.plural.clone(),
                    short_names: Vec::new(),
                    is_namespaced: scope == "Namespaced",
                    can_scale: version.subresources.is_some_and(|it| it.contains_key("scale")),
                }
            }));
        }
        Ok(kinds)
    }
}

impl Item {
    /// The field that shows a custom object to make pods or volumes, apart from those in `known`.
    pub(super) fn sign_of_pods(&self, known: &[&str]) -> Option<String> {
        let fields: signs::Fields<'_> = serde_json::from_str(&self.json).ok()?;
        Some(format!("spec.{:.200}", sign(self.group(), fields.get("spec")?, known)?.0.join(".")))
    }

    fn has_signs_of_pods(&self, kind: &ApiKind) -> bool {
        !is_built_in(self.group()) && (kind.can_scale || self.sign_of_pods(&[]).is_some())
    }
}

pub(super) fn is_built_in(group: &str) -> bool {
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|it| BUILT_IN_GROUPS.contains(&it))
}
