//! What has been read from the cluster.

mod owners;
mod stored;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

pub(super) use self::owners::Parent;
pub(super) use self::stored::Listed;
pub use self::stored::Stored;
use super::CountedQuota;
use crate::{Detail, Kind, Rules};

/// One kind in one version of its group, as discovery has it.
#[derive(Clone, Debug, Default)]
pub struct ApiKind {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub is_namespaced: bool,
    /// It has the `scale` subresource.
    pub can_scale: bool,
}

impl ApiKind {
    pub fn resource(&self) -> Kind {
        Kind::new(&self.group, &self.plural)
    }
}

/// One list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Query {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: String,
    /// Narrows the list to the object of this name.
    pub name: Option<String>,
    pub detail: Detail,
}

impl Query {
    /// A field selector that leaves out what no question needs.
    pub fn fields(&self) -> Option<&'static str> {
        (self.kind.as_str() == "events").then_some("reason=FailedCreate")
    }
}

#[derive(Debug)]
pub struct Snapshot {
    pub rules: Rules,
    pub unix_seconds: i64,
    /// A ClusterQuotaShare that is older than this decides nothing.
    pub max_share_age: Duration,
    /// The ClusterQuotas as their ledgers have them. Without these, the shares are read.
    pub cluster_quotas: Option<Vec<CountedQuota>>,
    kinds: HashMap<String, Vec<ApiKind>>,
    lists: HashMap<Query, Result<Listed, String>>,
    missing: RefCell<BTreeSet<Query>>,
    pub(super) empty: Listed,
}

impl Snapshot {
    /// quota-sync renews each share well within this.
    pub const USUAL_MAX_SHARE_AGE: Duration = Duration::from_mins(5);

    /// `kinds` has those of each group's preferred version first.
    pub fn new(kinds: impl IntoIterator<Item = ApiKind>, rules: Rules, unix_seconds: i64) -> Self {
        let mut by_group = HashMap::<_, Vec<_>>::new();
        kinds.into_iter().for_each(|it| by_group.entry(it.group.clone()).or_default().push(it));
        Self {
            rules,
            unix_seconds,
            max_share_age: Self::USUAL_MAX_SHARE_AGE,
            cluster_quotas: None,
            kinds: by_group,
            lists: HashMap::new(),
            missing: RefCell::default(),
            empty: Listed::default(),
        }
    }

    /// The lists that were needed since the last call, and have not been [given](Self::insert).
    pub fn take_missing(&mut self) -> BTreeSet<Query> {
        self.missing.take()
    }

    /// Gives a list, or why it cannot be read.
    pub fn insert(&mut self, query: Query, objects: Result<Vec<Stored>, String>) {
        let listed = objects.map_err(|why| format!("cannot read {}: {why:.300}", query.kind));
        self.lists.insert(query, listed.map(Listed::new));
    }

    /// Frees the lists before a question about other namespaces.
    pub fn forget_lists(&mut self) {
        self.lists.clear();
    }

    pub fn served(&self, kind: &Kind) -> Option<&ApiKind> {
        self.kinds_of(kind.group()).iter().find(|it| it.plural == kind.resource())
    }

    pub(super) fn kinds_of(&self, group: &str) -> &[ApiKind] {
        self.kinds.get(group).map_or(&[], Vec::as_slice)
    }

    pub(super) fn all_kinds(&self) -> impl Iterator<Item = &ApiKind> {
        self.kinds.values().flatten()
    }

    /// Enough of each object to say what it uses.
    pub(super) fn objects(&self, kind: &Kind, namespace: &str) -> Result<&Listed, String> {
        let detail = if kind.has_evaluator() { Detail::Whole } else { Detail::Metadata };
        self.get(kind, namespace, None, detail)
    }

    /// The objects with their specs. A caller may name any kind, but never gets a Secret's data.
    pub(super) fn whole(&self, kind: &Kind, namespace: &str) -> Result<&Listed, String> {
        let holds_data = matches!(kind.as_str(), "secrets" | "configmaps");
        self.get(kind, namespace, None, if holds_data { Detail::Metadata } else { Detail::Whole })
    }

    /// A tenant may read its own Namespace, though it may not list them.
    pub(super) fn namespace(&self, name: &str) -> Result<Option<&Stored>, String> {
        Ok(self.get(&Kind::new("", "namespaces"), "", Some(name), Detail::Whole)?.named(name))
    }

    fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: Option<&str>,
        detail: Detail,
    ) -> Result<&Listed, String> {
        if self.served(kind).is_none_or(|it| it.is_namespaced == namespace.is_empty()) {
            return Ok(&self.empty);
        }
        let query = Query {
            kind: kind.clone(),
            namespace: namespace.into(),
            name: name.map(String::from),
            detail,
        };
        if let Some(listed) = self.lists.get(&query) {
            return listed.as_ref().map_err(String::clone);
        }
        self.missing.borrow_mut().insert(query);
        Err(format!("{kind} have not been read"))
    }
}
