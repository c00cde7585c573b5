//! The cluster-wide objects that change what a new pod or claim is charged. Each kind is read at first use.

use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::Value;

use super::{Unit, Unknown};
use crate::Detail;
use crate::evaluators::DEVICE_CLASSES;
use crate::evaluators::device_classes::DeviceClasses;
use crate::fit::{Applied, Merged, text};
use crate::model::ResourceList;
use crate::usage::Usage;

const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

pub(in crate::fit) struct Classes<'a> {
    applied: Applied<'a>,
    priority: OnceCell<Merged>,
    runtime: OnceCell<Merged>,
    storage: OnceCell<Merged>,
    devices: OnceCell<Result<DeviceClasses, String>>,
}

impl Merged {
    fn find(&self, name: &str) -> Result<Option<&Value>, String> {
        match (self.objects.get(name), &self.unreadable) {
            (None, Some(why)) => Err(why.clone()),
            (found, _) => Ok(found),
        }
    }

    fn all(&self) -> Result<impl Iterator<Item = (&String, &Value)>, String> {
        self.unreadable.clone().map_or(Ok(self.objects.iter()), Err)
    }
}

impl<'a> Classes<'a> {
    pub(in crate::fit) fn new(applied: Applied<'a>) -> Self {
        let (priority, runtime, storage, devices) = Default::default();
        Self { applied, priority, runtime, storage, devices }
    }

    fn priority(&self) -> &Merged {
        self.priority.get_or_init(|| {
            self.applied.merged(("scheduling.k8s.io", "PriorityClass", "priorityclasses"), "")
        })
    }

    pub(super) fn lacks_priority_class(&self, name: &str) -> bool {
        matches!(self.priority().find(name), Ok(None))
    }

    /// Of several defaults, the lowest wins.
    pub(super) fn default_priority_class(&self) -> Result<Option<&String>, String> {
        let defaults = self.priority().all()?.filter(|(_, it)| it["globalDefault"] == true);
        Ok(defaults.min_by_key(|(_, it)| it["value"].as_i64()).map(|it| it.0))
    }

    /// `None` if there is no such class.
    pub(super) fn overhead(&self, class: &str) -> Result<Option<ResourceList>, String> {
        let all = self.runtime.get_or_init(|| {
            self.applied.merged(("node.k8s.io", "RuntimeClass", "runtimeclasses"), "")
        });
        Ok(all
            .find(class)?
            .map(|it| ResourceList::deserialize(&it["overhead"]["podFixed"]).unwrap_or_default()))
    }

    /// Of several defaults, the newest wins.
    pub(super) fn default_storage_class(&self) -> Result<Option<&String>, String> {
        let all = self.storage.get_or_init(|| {
            self.applied.merged(("storage.k8s.io", "StorageClass", "storageclasses"), "")
        });
        let defaults = all.all()?.filter(|(_, it)| {
            DEFAULT_CLASS.iter().any(|key| it["metadata"]["annotations"][key] == "true")
        });
        let created = |(_, class): &(_, &Value)| {
            let time = text(&class["metadata"]["creationTimestamp"]);
            (time.is_empty(), time.to_owned())
        };
        Ok(defaults.max_by_key(created).map(|it| it.0))
    }

    fn devices(&self) -> Result<&DeviceClasses, String> {
        let read = || {
            let mut classes = DeviceClasses::default();
            for (name, class) in self
                .applied
                .merged(("resource.k8s.io", "DeviceClass", "deviceclasses"), "")
                .all()?
            {
                let class = DEVICE_CLASSES.evaluate(
                    &class.to_string(),
                    Detail::Whole,
                    self.applied.snapshot.rules,
                );
                classes.insert(name, &class.map_err(|it| it.to_string())?.object_usage.usage);
            }
            Ok(classes)
        };
        self.devices.get_or_init(read).as_ref().map_err(String::clone)
    }

    /// Adds the extended resources of a unit's claims, and the claim that the scheduler makes for a pod
    /// unless its node has a device plugin.
    pub(super) fn charge_devices(&self, unit: &mut Unit) {
        let is_extended = |key: &str| key.starts_with("requests.") && key.contains('/');
        let has_devices = unit.parts.iter().any(|(kind, it)| {
            kind.is_resource_claims() || it.usage.iter().any(|it| is_extended(it.0))
        });
        if !(has_devices && self.applied.snapshot.rules.charges_claims_as_extended_resources) {
            return;
        }
        let classes = match self.devices() {
            Ok(classes) => classes,
            Err(why) => return unit.unknowns.push((Unknown::Devices, why)),
        };
        for (_, claim) in unit.parts.iter_mut().filter(|it| it.0.is_resource_claims()) {
            claim.usage = classes.charge(&claim.usage, &Usage::default());
        }
        let pod = unit.parts.first().filter(|it| it.0.as_str() == "pods");
        if let Some(usage) = pod.and_then(|it| classes.claim_for(&it.1.usage)) {
            let claim = crate::object::ObjectUsage { usage, ..Default::default() };
            unit.parts.push((crate::evaluators::RESOURCE_CLAIMS.clone(), claim));
        }
    }
}
