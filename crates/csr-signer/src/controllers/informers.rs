//! Keeps the context up to date, and queues what each change may affect.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use purser_certs_core::{BuiltinSigner, Signing};
use purser_controller::{Change, Collection, ObjectKey};
use purser_proto::certs::v1::RequestState;
use purser_service::Check;
use tokio::time::{sleep, timeout};

use super::Controllers;
use crate::csr::Csr;
use crate::kubelet_serving::Affected;
use crate::pod_request::PodRequest;
use crate::signers::{FileCas, SignerRegistry};

/// How often the CAs are compared with their files and with the clock.
const TICK: Duration = Duration::from_millis(500);
/// Lets a burst of changes to Signers and Secrets cost one refresh.
const SETTLE: Duration = Duration::from_millis(20);

impl Controllers<'_> {
    pub(crate) async fn watch(&self, file_cas: FileCas, ready: Check) -> Infallible {
        let context = self.context;
        self.publish(file_cas.registry(None, Timestamp::now()));
        let domains = context.custom.as_ref().map(|it| it.domains.clone()).unwrap_or_default();
        let may_be_ours = move |name: &str| {
            let domain = name.split('/').next().unwrap_or_default();
            BuiltinSigner::from_name(name).is_some() || domains.iter().any(|it| it == domain)
        };
        let all =
            Collection::of::<CertificateSigningRequest>(&self.controller.cluster.client, None);
        let source = all.json_with(move |json| Csr::parse(json, &may_be_ours));
        let requests =
            context.requests.run(source, |csr, _| Some(csr), |it| self.request_changed(&it));
        let become_ready = async {
            context.requests.hold_back(&ready).await;
            ready.pass();
            pending().await
        };
        let custom = async {
            let Some(custom) = &context.custom else { return pending().await };
            tokio::select! {
                never = custom.watch(&self.signers_changed) => never,
                never = custom.pods.watch(|it| self.pod_request_changed(it)) => never,
                never = custom.trust.watch(|place, is_namespace| self.place_changed(place, is_namespace)) => never,
            }
        };
        let serving = async {
            let Some(serving) = &context.serving else { return pending().await };
            serving.watch(|affected| self.hosts_changed(affected)).await
        };
        tokio::select! {
            never = requests => never,
            never = become_ready => never,
            never = custom => never,
            never = serving => never,
            never = self.refresh(&file_cas) => never,
        }
    }

    fn is_leading(&self) -> bool {
        *self.leading.borrow()
    }

    pub(super) fn enqueue(&self, csr: &Csr) {
        if !self.is_leading() {
            return;
        }
        if csr.open.is_some() {
            self.requests.add(csr.name.clone());
        }
        if let Some(wait) = self.time_to_live(csr) {
            self.cleaning.add_after(csr.name.clone(), wait);
        }
    }

    fn request_changed(&self, change: &Change<Csr>) {
        if let Some(old) = change.old.as_deref().and_then(serving_key) {
            self.serving_requests.lock().remove(&old);
        }
        match &change.new {
            Some(csr) => {
                self.serving_requests.lock().extend(serving_key(csr));
                self.enqueue(csr);
            }
            None => self.cleaning.cancel_timer(&change.key.name.to_string()),
        }
    }

    fn pod_request_changed(&self, Change { key, new, .. }: Change<PodRequest>) {
        if self.is_leading() && new.is_some_and(|request| request.is_pending()) {
            self.pods.add(key);
        }
    }

    /// Queues the pending requests of one namespace, or of all.
    pub(super) fn enqueue_pods(
        &self,
        namespace: Option<&str>,
        is_affected: impl Fn(&PodRequest) -> bool,
    ) {
        self.context.pod_requests(|all| {
            (all.range(ObjectKey::new(namespace.unwrap_or_default(), "")..))
                .take_while(|(key, _)| namespace.is_none_or(|it| it == &*key.namespace))
                .filter(|(_, request)| request.is_pending() && is_affected(request))
                .for_each(|(key, _)| self.pods.add(key.clone()));
        });
    }

    /// A namespace has changed, or a trust bundle has.
    fn place_changed(&self, place: &str, is_namespace: bool) {
        if self.is_leading() {
            self.bundles.add(place.to_owned());
            if is_namespace {
                self.enqueue_pods(Some(place), |_| true);
            }
        }
    }

    fn hosts_changed(&self, affected: Affected<'_>) {
        match affected {
            Affected::Node(node) => self.recheck_serving(Some(node)),
            // Left to the next tick, since Services may come and go many times a second.
            Affected::Anyone => self.recheck_all_serving.store(true, Ordering::Relaxed),
        }
    }

    fn recheck_serving(&self, node: Option<&str>) {
        if self.is_leading() {
            let waiting = self.serving_requests.lock();
            (waiting.range((node.unwrap_or_default().to_owned(), String::new())..))
                .take_while(|(other, _)| node.is_none_or(|node| node == other))
                .for_each(|(_, name)| self.recheck(name));
        }
    }

    /// A node can cause rechecks at will, so those of refused requests stay out of the main queue.
    fn recheck(&self, name: &str) {
        let held_up = self.context.request(name).is_some_and(|csr| csr.was_held_up());
        let queue = if held_up { &self.refused } else { &self.requests };
        queue.add(name.to_owned());
    }

    async fn refresh(&self, file_cas: &FileCas) -> Infallible {
        loop {
            if timeout(TICK, self.signers_changed.notified()).await.is_ok() {
                sleep(SETTLE).await;
            }
            self.publish(file_cas.registry(self.context.custom.as_ref(), Timestamp::now()));
            if self.recheck_all_serving.swap(false, Ordering::Relaxed) {
                self.recheck_serving(None);
            }
        }
    }

    fn publish(&self, new: SignerRegistry) {
        let (old, new) = (self.context.signers(), Arc::new(new));
        if old == new {
            return;
        }
        *self.context.signers.write() = new.clone();
        if self.is_leading() {
            let changed =
                new.wanted.iter().filter(|&(name, wanted)| old.wanted.get(name) != Some(wanted));
            changed.for_each(|(name, _)| self.statuses.add(name.clone()));
            self.served_changed(&old, &new);
            let is_changed = |name: &String| {
                old.configs.get(name) != new.configs.get(name)
                    || old.pod_namespaces(name) != new.pod_namespaces(name)
            };
            let is_all = old.watches.namespaces != new.watches.namespaces;
            if is_all || new.served.keys().any(is_changed) {
                self.enqueue_pods(None, |request| is_all || is_changed(&request.signer_name));
            }
        }
        if old.configs != new.configs {
            self.report(&old, &new);
            let affected =
                |csr: &Csr| old.configs.get(&csr.signer_name) != new.configs.get(&csr.signer_name);
            self.context.requests.read(|all| {
                let open = all.values().filter(|csr| csr.open.is_some());
                open.filter(|csr| affected(csr)).for_each(|csr| self.enqueue(csr));
            });
        }
    }

    fn report(&self, old: &SignerRegistry, new: &SignerRegistry) {
        self.context.totals.forget_all_but(new);
        self.ca_expiry.reset();
        self.ca_ready.reset();
        for (signer, config) in
            new.configs.iter().filter(|(_, config)| config.signing != Signing::Off)
        {
            self.ca_ready.with_label_values(&[signer]).set(config.is_ready().into());
            if let Some(time) = config.ca_not_after {
                self.ca_expiry.with_label_values(&[signer]).set(time.as_second());
            }
            if let Signing::Stalled(problem) = &config.signing
                && old.configs.get(signer).is_none_or(|old| old.signing != config.signing)
            {
                tracing::warn!(signer, problem = problem.message, "cannot sign");
            }
        }
    }
}

fn serving_key(csr: &Csr) -> Option<(String, String)> {
    let waits = csr.state == RequestState::Pending
        && csr.signer_name == BuiltinSigner::KubeletServing.name();
    let node = csr.open.as_ref().filter(|_| waits)?.node.as_ref()?;
    Some((node.to_owned(), csr.name.clone()))
}
