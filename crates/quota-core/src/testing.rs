//! Builders for the tests of this crate.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use serde_json::{Value, json};

use crate::model::{Amount, ResourceList, Time};
use crate::resource_quota::wire;
use crate::{
    Detail, Kind, Now, Object, ObjectKey, Quantity, QuotaTracker, ResourceQuota, Rules, Scope,
    Settings, Subscription, WatchEvent,
};

pub(crate) const NAMESPACE: &str = "team";

pub(crate) fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

/// The moment `millis` after the Unix epoch.
pub(crate) fn at(millis: u64) -> Now {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { unix_seconds: (millis / 1000) as i64, instant: *EPOCH + Duration::from_millis(millis) }
}

pub(crate) fn timestamp(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap().to_string()
}

pub(crate) fn object(kind: &str, json: &Value) -> Object {
    Kind::new("", kind).evaluate(&json.to_string(), Detail::Whole, Rules::default()).unwrap()
}

pub(crate) fn pod(name: &str, cpu: &str, created: i64) -> Object {
    let metadata = json!({"name": name, "namespace": NAMESPACE, "uid": name, "creationTimestamp": timestamp(created)});
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]});
    object("pods", &json!({"metadata": metadata, "spec": spec}))
}

pub(crate) fn key(name: &str) -> ObjectKey {
    ObjectKey::new(NAMESPACE, name)
}

pub(crate) fn amounts(pairs: &[(&str, &str)]) -> ResourceList {
    pairs.iter().map(|(name, text)| (name.to_string(), Amount { text: text.to_string() })).collect()
}

/// The quota `q`, as an API server holds it.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub(crate) version: u64,
    pub(crate) hard: ResourceList,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) status: wire::Status,
    /// The quota's managedFields were cleared, so no writer is ever on record.
    pub(crate) unmanaged: bool,
    /// Who last wrote `used`, and when.
    writer: Option<(&'static str, i64)>,
}

impl Stored {
    pub(crate) fn new(hard: &[(&str, &str)]) -> Self {
        Self { hard: amounts(hard), ..Self::default() }
    }

    pub(crate) fn used(&self, name: &str) -> Option<&str> {
        self.status.used.get(name).map(|amount| amount.text.as_str())
    }

    pub(crate) fn set_used(
        &mut self,
        name: &str,
        used: Quantity,
        writer: Option<(&'static str, i64)>,
    ) {
        self.status.used.insert(name.into(), Amount { text: used.to_string() });
        (self.version, self.writer) = (self.version + 1, writer);
    }

    /// Charges as admission does, unless that would pass the limit.
    pub(crate) fn admit(&mut self, name: &str, amount: Quantity, now: Now) -> bool {
        let used = q(self.used(name).unwrap()) + amount;
        let admitted = used <= q(&self.status.hard[name].text);
        if admitted {
            self.set_used(name, used, Some(("kube-apiserver", now.unix_seconds)));
        }
        admitted
    }

    /// Takes a status update, unless it is for another version.
    pub(crate) fn update(&mut self, protobuf: &[u8]) -> bool {
        let quota = wire::ResourceQuota::decode(protobuf).unwrap();
        let identity = wire::Identity::decode(quota.metadata.as_slice()).unwrap();
        let current = identity.resource_version == self.version.to_string();
        if current {
            (self.status, self.version) = (quota.status, self.version + 1);
            self.writer = Some(("quota-sync", 0));
        }
        current
    }

    pub(crate) fn read(&self) -> ResourceQuota {
        let identity = wire::Identity {
            name: "q".into(),
            namespace: NAMESPACE.into(),
            uid: "uid".into(),
            resource_version: self.version.to_string(),
        };
        let used: serde_json::Map<_, _> =
            self.status.used.keys().map(|name| (format!("f:{name}"), json!({}))).collect();
        let manager = |(name, seconds): (&str, i64)| wire::Manager {
            name: name.into(),
            time: Some(Time { seconds }),
            fields: wire::FieldSet {
                json: json!({"f:status": {"f:used": used}}).to_string().into(),
            },
        };
        let writer = self.writer.filter(|_| !self.unmanaged);
        let managed = wire::ManagedFields { entries: Vec::from_iter(writer.map(manager)) };
        let scope_selector = wire::ScopeSelector { match_expressions: self.scopes.clone() };
        let quota = wire::ResourceQuota {
            metadata: [identity.encode_to_vec(), managed.encode_to_vec()].concat(),
            spec: wire::Spec { hard: self.hard.clone(), scopes: Vec::new(), scope_selector }
                .encode_to_vec(),
            status: self.status.clone(),
        };
        ResourceQuota::from_protobuf(&quota.encode_to_vec()).unwrap()
    }
}

/// A writing tracker that has listed one quota and nothing else.
pub(crate) fn book_with(quota: &Stored, strict: bool, now: Now) -> QuotaTracker {
    let admission_managers = vec!["kube-apiserver".into()];
    let mut tracker = QuotaTracker::new(Settings {
        strict,
        drift_after: Duration::from_secs(45),
        admission_managers,
        charge_lifetime: Default::default(),
    });
    tracker.set_writing(true);
    relist_quota(&mut tracker, quota, now);
    tracker
}

pub(crate) fn relist_quota(tracker: &mut QuotaTracker, quota: &Stored, now: Now) {
    for update in [WatchEvent::ListStarted, WatchEvent::Applied(quota.read()), WatchEvent::ListDone]
    {
        tracker.update_quotas(update, now);
    }
}

fn subscription(tracker: &QuotaTracker, kind: &str) -> Subscription {
    tracker.cache.subscriptions().find(|it| it.kind.as_str() == kind).unwrap().clone()
}

pub(crate) fn feed(tracker: &mut QuotaTracker, kind: &str, update: WatchEvent<Object>, now: Now) {
    tracker.update_objects(&subscription(tracker, kind), update, now);
}

pub(crate) fn list(
    tracker: &mut QuotaTracker,
    kind: &str,
    objects: impl IntoIterator<Item = Object>,
    now: Now,
) {
    feed(tracker, kind, WatchEvent::ListStarted, now);
    objects.into_iter().for_each(|object| feed(tracker, kind, WatchEvent::Applied(object), now));
    feed(tracker, kind, WatchEvent::ListDone, now);
}
