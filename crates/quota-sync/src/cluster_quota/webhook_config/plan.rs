//! What the webhook configuration should hold. Nothing that is enforced stops being so, and nothing
//! new fails closed before the API server has reached us.

use purser_quota_core::cluster_quota::{ClusterView, Enforcement};

use super::entries::{self, Coverage, Entry, Registered};
use super::live::{self, Layout, QUOTAS_ANNOTATION, WebhookConfig};
use super::per_quota::{self, LiveEntries};
use super::shared::{self, Index};
use crate::cluster_quota::admission::Route;
use crate::cluster_quota::flags::Address;
use crate::cluster_quota::resources::ClusterQuota;

/// One quota with a valid spec.
pub(super) struct Candidate<'a> {
    pub(super) coverage: Coverage<'a>,
    /// This leader has counted the quota. Until then its entries could only refuse, or admit too
    /// much.
    pub(super) is_counted: bool,
    was_counted: bool,
}

impl<'a> Candidate<'a> {
    /// `None` for a quota in which nothing can be enforced.
    pub(super) fn of(quota: &'a ClusterQuota, is_counted: bool) -> Option<Self> {
        let coverage = Coverage {
            name: &quota.name,
            uid: &quota.uid,
            resource_version: quota.resource_version,
            selector: quota.selector()?,
            limits: quota.limits()?,
            triggers: Some(entries::triggers(quota.limits()?)).filter(|it| !it.is_empty())?,
            enforcement: quota.enforcement().without_queue(),
        };
        Some(Self { coverage, is_counted, was_counted: quota.was_counted() })
    }
}

/// The part of the webhook configuration that we write, less the certificates.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Contents {
    pub(super) entries: Vec<Entry>,
    /// The [`QUOTAS_ANNOTATION`].
    pub(super) index: Option<String>,
}

impl Contents {
    pub(super) fn of(config: Option<&WebhookConfig>) -> Self {
        let of = |config| Self {
            entries: live::own_entries(config),
            index: live::annotation(config, QUOTAS_ANNOTATION).map(String::from),
        };
        config.map(of).unwrap_or_default()
    }

    pub(super) fn layout(&self) -> Option<Layout> {
        Layout::of(&self.entries)
    }
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) contents: Contents,
    /// Some quota was left as it is, for lack of space.
    pub(super) is_full: bool,
    /// The entries change when a namespace enters or leaves a quota.
    pub(super) lists_names: bool,
}

pub(super) struct Planner<'a> {
    pub(super) candidates: &'a [Candidate<'a>],
    pub(super) live: Option<&'a WebhookConfig>,
    pub(super) address: &'a Address,
    pub(super) exempt: &'a [String],
}

impl Planner<'_> {
    /// What the live configuration has for each candidate.
    pub(super) fn registered(&self) -> Vec<Option<Registered>> {
        let Some((config, (address, route))) =
            self.live.and_then(|it| Some((it, live::target(it)?)))
        else {
            return vec![None; self.candidates.len()];
        };
        if let Route::Quota(_) = route {
            let live = LiveEntries::new(live::quota_entries(config));
            return self
                .candidates
                .iter()
                .map(|it| live.registered(&it.coverage, self.address, self.exempt))
                .collect();
        }
        let is_ours = entries::client_config(&address, &route)
            == entries::client_config(self.address, &route);
        let index = live::annotation(config, QUOTAS_ANNOTATION).map(Index::parse);
        let registered = |candidate: &Candidate<'_>| match &index {
            Some(index) => index
                .registered(&candidate.coverage)
                .map(|it| Registered { is_current: it.is_current && is_ours, ..it }),
            // Someone removed the annotation, which must not take any quota out of the entries.
            None => candidate
                .was_counted
                .then_some(Registered { is_current: false, fails_closed: true }),
        };
        self.candidates.iter().map(registered).collect()
    }

    /// `is_reached` if the probe of the live configuration has arrived at our address.
    pub(super) fn plan(&self, layout: Layout, is_reached: bool, view: &ClusterView) -> Plan {
        let registered = self.registered();
        let enforceable = self.candidates.iter().zip(registered);
        let mut enforceable =
            enforceable.filter(|(it, registered)| it.is_counted || registered.is_some()).peekable();
        if enforceable.peek().is_none() {
            return Plan::default();
        }
        // Entries that fail closed would lock a cluster whose API server cannot reach their address.
        let included = enforceable.filter_map(|(Candidate { coverage, .. }, registered)| {
            let is_safe =
                is_reached || coverage.enforcement == Enforcement::Warn || registered?.fails_closed;
            Some(Coverage {
                enforcement: if is_safe { coverage.enforcement } else { Enforcement::Warn },
                ..coverage.clone()
            })
        });
        let included: Vec<_> = included.collect();
        let (address, layout) = match self.live.and_then(live::target).filter(|_| !is_reached) {
            Some((address, Route::Quota(_))) => (address, Layout::PerQuota),
            Some((address, _)) => (address, Layout::Shared),
            None => (self.address.clone(), layout),
        };
        let mut plan = match layout {
            Layout::PerQuota => self
                .per_quota(&included, &address)
                .unwrap_or_else(|| self.shared(&included, &address, view)),
            Layout::Shared => self.shared(&included, &address, view),
        };
        let entries = &mut plan.contents.entries;
        entries.push(entries::probe(entries, self.address, self.exempt));
        plan
    }

    /// `None` if leaving the shared layout would leave some quota out.
    fn per_quota(&self, included: &[Coverage<'_>], address: &Address) -> Option<Plan> {
        let was_shared = self.live.and_then(live::layout) == Some(Layout::Shared);
        let live = self.live.filter(|_| !was_shared).map(live::quota_entries).unwrap_or_default();
        let (entries, is_complete) =
            per_quota::build(included, &LiveEntries::new(live), address, self.exempt);
        let contents = Contents { entries, index: None };
        (is_complete || !was_shared).then_some(Plan {
            contents,
            is_full: !is_complete,
            lists_names: false,
        })
    }

    fn shared(&self, included: &[Coverage<'_>], address: &Address, view: &ClusterView) -> Plan {
        let (index, live_index) = (Some(shared::index(included)), Contents::of(self.live).index);
        // Status writes raise the versions all the time, and are no reason to change the entries.
        let route = match self.live.and_then(live::target) {
            Some((_, route @ Route::Review(_))) if index == live_index => route,
            _ => Route::Review(included.iter().map(|it| it.resource_version).max().unwrap_or(0)),
        };
        let built =
            shared::build(included, view, self.exempt, &entries::client_config(address, &route));
        let is_full = built.is_none();
        match built.filter(|it| !it.lists_names || view.has_all_namespaces()) {
            Some(built) => Plan {
                contents: Contents { entries: built.entries, index },
                is_full,
                lists_names: built.lists_names,
            },
            None => {
                let entries = self.live.map(live::quota_entries).unwrap_or_default();
                Plan {
                    contents: Contents { entries, index: live_index },
                    is_full,
                    lists_names: true,
                }
            }
        }
    }
}
