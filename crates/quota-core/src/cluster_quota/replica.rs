//! One replica's state: it takes the watches' events, and says what must follow from them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

use super::budget::Exhausted;
use super::ledger::Ledger;
use super::queue::QueueSettings;
use super::reconcile::{MemberStorage, Reconciled};
use super::reconciler::{QuotaProgress, UsageReconciler};
use super::resource_quota::ResourceQuotaStatus;
use super::selection::{Name, Namespace};
use super::view::{ClusterView, QuotaSpec, WatchedQuota};
use super::watch_progress::ConsistentList;
use crate::usage_index::UsageChange;
use crate::{
    ChargeLifetime, Kind, Now, Object, ObjectKey, Rules, Subscription, SyncState, WatchEvent,
};

/// What the caller must act on after changing a [`Replica`].
#[derive(Debug, Default)]
pub struct Effects {
    /// Quotas whose calls may wait no longer, and whose ledgers the leader should reconcile.
    pub ledgers: BTreeSet<Arc<str>>,
    /// On the leader, quotas whose namespaces or kinds have changed.
    pub statuses: BTreeSet<Arc<str>>,
    /// On the leader, each namespace and quota whose share may have changed.
    pub shares: HashSet<ObjectKey>,
    /// Lists to make, and to give to [`Replica::listed`].
    pub lists: HashSet<ConsistentList>,
    /// A namespace has entered or left a quota.
    pub selection_changed: bool,
    /// On the leader, quotas in whose namespaces a pod has begun or ceased to wait.
    pub backlogs: BTreeSet<Arc<str>>,
    /// On the leader, a waiting pod may fit now.
    pub may_release: bool,
}

#[derive(Debug, Default)]
pub struct Replica {
    pub(super) view: ClusterView,
    /// Present while this replica leads.
    pub(super) reconciler: Option<UsageReconciler>,
    member_storage: MemberStorage,
    /// Pods are watched until then for the sake of those that wait, whatever the quotas count.
    pub(super) watches_pods_until: Option<Instant>,
    pub(super) effects: Effects,
}

impl Replica {
    pub fn new(lifetime: ChargeLifetime, queue_settings: QueueSettings) -> Self {
        let mut replica = Self::default();
        (replica.view.arrivals.lifetime, replica.view.queue_settings) = (lifetime, queue_settings);
        replica
    }

    pub fn view(&self) -> &ClusterView {
        &self.view
    }

    pub fn take_effects(&mut self) -> Effects {
        let lists = self.reconciler.as_mut().map(|it| std::mem::take(&mut it.wanted_lists));
        let mut effects = std::mem::take(&mut self.effects);
        effects.may_release |= !effects.ledgers.is_empty();
        effects.may_release &= self.is_leading() && !self.view.backlog.is_empty();
        Effects { lists: lists.unwrap_or_default(), ..effects }
    }

    pub fn is_leading(&self) -> bool {
        self.reconciler.is_some()
    }

    /// Begins or ends a term.
    pub fn set_leading(&mut self, is_leading: bool) {
        self.reconciler = is_leading.then(UsageReconciler::default);
        self.member_storage = MemberStorage::Unchanged;
        self.touch_all(|_| true);
    }

    pub fn set_rules(&mut self, rules: Rules) {
        if self.view.objects.cache.set_rules(rules) {
            self.touch_all(|_| true);
        }
    }

    pub fn set_member_storage(&mut self, storage: MemberStorage) {
        if std::mem::replace(&mut self.member_storage, storage) != storage {
            self.touch_all(|_| true);
        }
    }

    /// Adds, changes or removes a quota. A quota that is made anew must be removed first.
    pub fn set_quota(&mut self, name: &str, mut spec: Option<QuotaSpec>) {
        let old = self.view.quotas.get(name);
        spec.iter_mut().for_each(|it| it.was_counted |= old.is_some_and(|it| it.spec.was_counted));
        if old.map(|it| &it.spec) == spec.as_ref() {
            return;
        }
        let (name, view) = (Name::from(name), &mut self.view);
        let moved = view.selection.set_quota(&name, spec.as_ref().map(|it| &it.selector));
        let new = spec.map(|spec| WatchedQuota { measures: spec.limits.measures(), spec });
        // The new measures come first, so that a kind which both name is never let go.
        new.iter().flat_map(|it| it.measures.values()).for_each(|it| view.objects.cache.retain(it));
        let old = match new {
            Some(new) => view.quotas.insert(name.clone(), new),
            None => {
                view.arrivals.forget_quota(&name);
                self.reconciler.iter_mut().for_each(|it| drop(it.quotas.remove(&name)));
                view.quotas.remove(&name)
            }
        };
        old.iter()
            .flat_map(|it| it.measures.values())
            .for_each(|it| view.objects.cache.release(it));
        moved.iter().for_each(|namespace| self.moved(namespace, &name));
        self.touch(&name);
    }

    /// Adds, changes or removes a namespace.
    pub fn set_namespace(&mut self, name: &str, namespace: Option<Arc<Namespace>>) {
        for quota in self.view.selection.set_namespace(name, namespace) {
            self.moved(name, &quota);
            self.touch(&quota);
        }
    }

    /// The first list of namespaces has ended. Before that, a ledger would lose members.
    pub fn namespaces_listed(&mut self) {
        (self.view.has_all_namespaces, self.effects.selection_changed) = (true, true);
        self.touch_all(|_| true);
    }

    /// Adds, changes or removes a ResourceQuota.
    pub fn set_resource_quota(&mut self, key: &ObjectKey, status: Option<ResourceQuotaStatus>) {
        let mut all = self.view.resource_quotas.remove(&key.namespace).unwrap_or_default();
        all.retain(|it| it.name != key.name);
        all.extend(status);
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all.shrink_to_fit();
        self.view.resource_quotas.extend((!all.is_empty()).then(|| (key.namespace.clone(), all)));
    }

    /// Applies a step of a list or a watch of objects. Returns the state of the kind if it changed.
    pub fn update(
        &mut self,
        from: &Subscription,
        update: WatchEvent<Object>,
        now: Now,
    ) -> Option<SyncState> {
        let mut changes = Vec::new();
        // An object in a list may have been there for long.
        if let (WatchEvent::Applied(object), Some(SyncState::Synced)) =
            (&update, self.view.state(&from.kind))
        {
            self.view.arrivals.arrived(&object.namespace, object.uid, now.instant);
        }
        self.note_waiting(from, &update, now.instant);
        let state = self.view.objects.update(from, update, now, &mut changes);
        // A quota's status says whether a DeviceClass provides its resources.
        if state.is_some() || !from.kind.is_namespaced() && !changes.is_empty() {
            self.touch_all(|quota| quota.depends_on(&from.kind));
        }
        changes.iter().for_each(|(kind, change)| self.count(kind, change));
        state
    }

    /// The outcome of a list from [`Effects::lists`].
    pub fn listed(&mut self, list: ConsistentList, began: Instant, objects: Vec<Object>) {
        self.effects.ledgers.extend(self.view.selection.quotas_of(&list.namespace).iter().cloned());
        self.view.objects.record(list, began, objects);
    }

    /// Takes note of a version of a ledger, so that its reservations begin to age.
    pub fn observe(&mut self, quota: &str, ledger: &Ledger, now: Instant) {
        let ClusterView { quotas, arrivals, objects, .. } = &mut self.view;
        if let Some(watched) = quotas.get_mut(quota) {
            watched.spec.was_counted |= ledger.limits.is_some();
            arrivals.observe(quota, ledger, |it| objects.has_counted(it), now);
            self.effects.may_release = true;
        }
    }

    /// On the leader, says which hours of a quota's budget are spent.
    pub fn set_exhausted(&mut self, quota: &str, exhausted: Exhausted) {
        let progress = self.reconciler.as_mut().and_then(|it| it.quotas.get_mut(quota));
        if let Some(progress) = progress.filter(|it| it.exhausted.as_ref() != Some(&exhausted)) {
            progress.exhausted = Some(exhausted);
            self.effects.ledgers.insert(quota.into());
        }
    }

    /// Call once a second.
    pub fn tick(&mut self, now: Now) {
        for (kind, change) in self.view.objects.lapse(now) {
            self.count(&kind, &change);
        }
        self.view.objects.forget_old(now.instant);
        self.view.arrivals.forget_old(now.instant);
        let quotas = self.reconciler.iter().flat_map(|it| &it.quotas);
        self.effects.ledgers.extend(quotas.filter(|it| it.1.is_unsettled).map(|it| it.0.clone()));
        self.relist_if_wanted();
        self.tick_queue(now.instant);
    }

    /// Whether this term has claimed a quota's ledger, and waits for none of its lists. Until then
    /// the ledger lacks whatever was created while no webhook was registered.
    pub fn has_listed(&self, quota: &str) -> bool {
        let progress = self.reconciler.as_ref().and_then(|it| it.quotas.get(quota));
        progress
            .zip(self.view.quotas.get(quota))
            .is_some_and(|(it, quota)| it.has_listed(quota, &self.view))
    }

    pub(super) fn reconcile(&mut self, quota: &str, ledger: &mut Ledger, now: Now) -> Reconciled {
        self.observe(quota, ledger, now.instant);
        let Some(reconciler) = &mut self.reconciler else { return Reconciled::Unchanged };
        reconciler.reconcile(quota, ledger, &self.view, self.member_storage, now)
    }

    /// A round has written what came of [`Self::reconcile`].
    pub(super) fn written(
        &mut self,
        quota: &str,
        ledger: &Ledger,
        reconciled: &Reconciled,
        now: Instant,
    ) {
        self.observe(quota, ledger, now);
        let Some(reconciler) = &mut self.reconciler else { return };
        let Some(progress) = reconciler.quotas.get_mut(quota) else { return };
        let Reconciled::Claimed { is_inherited } = *reconciled else {
            progress.written_at = Some(now);
            return;
        };
        let (epoch, inherited_at) = (Some(ledger.epoch), is_inherited.then_some(now));
        let exhausted = progress.exhausted.take();
        *progress = QuotaProgress { epoch, inherited_at, exhausted, ..QuotaProgress::default() };
        reconciler.wants_relist |= is_inherited;
        self.effects.ledgers.insert(quota.into());
        // One list serves all the claims at the start of a term. The next tick waits for none.
        let claimed = reconciler.quotas.values().filter(|it| it.epoch.is_some());
        if reconciler.wants_relist && claimed.count() == self.view.quotas.len() {
            self.relist();
        }
    }

    fn relist_if_wanted(&mut self) {
        let is_listing = |it: Subscription| self.view.state(&it.kind) == Some(&SyncState::Loading);
        let is_wanted = self.reconciler.as_ref().is_some_and(|it| it.wants_relist);
        // A list that was begun anew each second might never end.
        if is_wanted && !self.view.subscriptions().into_iter().all(is_listing) {
            self.relist();
        }
    }

    /// Has every kind listed again.
    pub fn relist(&mut self) {
        self.reconciler.iter_mut().for_each(|it| it.wants_relist = false);
        self.view.objects.cache.resubscribe();
    }

    fn count(&mut self, kind: &Kind, change: &UsageChange) {
        // The end of a list wakes every quota.
        if self.view.state(kind) != Some(&SyncState::Synced) {
            return;
        }
        for name in self.view.selection.quotas_of(&change.namespace) {
            let Some(quota) = self.view.quotas.get(name).filter(|it| it.counts(kind)) else {
                continue;
            };
            self.effects.ledgers.insert(name.clone());
            if let Some(reconciler) = &mut self.reconciler {
                reconciler
                    .quotas
                    .get_mut(name)
                    .into_iter()
                    .for_each(|it| it.count(quota, kind, change));
                self.effects
                    .shares
                    .insert(ObjectKey { namespace: change.namespace.clone(), name: name.clone() });
            }
        }
    }

    /// A namespace has entered or left a quota.
    fn moved(&mut self, namespace: &str, quota: &str) {
        self.effects.selection_changed = true;
        self.effects.shares.extend(self.is_leading().then(|| ObjectKey::new(namespace, quota)));
    }

    /// A quota's members and totals must be worked out again.
    fn touch(&mut self, quota: &Name) {
        self.effects.ledgers.insert(quota.clone());
        if let Some(reconciler) = &mut self.reconciler {
            reconciler.quotas.get_mut(quota).into_iter().for_each(QuotaProgress::reselect);
            self.effects.statuses.insert(quota.clone());
        }
    }

    fn touch_all(&mut self, is_concerned: impl Fn(&WatchedQuota) -> bool) {
        let concerned = self.view.quotas.iter().filter(|(_, quota)| is_concerned(quota));
        for quota in Vec::from_iter(concerned.map(|(name, _)| name.clone())) {
            self.touch(&quota);
            let namespaces = self.view.selection.namespaces_of(&quota).iter().cloned();
            let shares = namespaces.map(|namespace| ObjectKey { namespace, name: quota.clone() });
            self.effects.shares.extend(shares.filter(|_| self.reconciler.is_some()));
        }
    }
}
