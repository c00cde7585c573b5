//! Keeps the world up to date, and queues what each change may affect.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ListParams;
use parking_lot::Mutex;
use purser_certs_core::BuiltinSigner;
use purser_controller::{Change, ObjectKey};
use purser_proto::certs::v1::RequestState;
use purser_service::Check;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Controllers;
use crate::csr::{Csr, Object};
use crate::kubelet_serving::Affected;
use crate::signers::{FileCas, SignerRegistry, Signing};

/// How often files are read again, and CAs compared with the clock.
const TICK: Duration = Duration::from_millis(500);
/// Lets a burst of changes to Signers and Secrets cost one refresh.
const SETTLE: Duration = Duration::from_millis(20);

impl Controllers<'_> {
    pub(crate) async fn follow(&self, file_cas: FileCas, synced: Check) -> Infallible {
        let context = self.context;
        self.publish(file_cas.registry(None, Timestamp::now()));
        let file_cas = Mutex::new(file_cas);
        let requests = context.requests.follow(
            kube::Api::<Object>::all(self.controller.cluster.client.clone()),
            ListParams::default(),
            |object| Some(object.into()),
            |change| self.request_changed(&change),
        );
        let ready = async {
            context.requests.pass_when_synced(synced).await;
            pending().await
        };
        let custom = async {
            let Some(custom) = &context.custom else { return pending().await };
            custom.follow(&self.signers_changed).await
        };
        let serving = async {
            let Some(serving) = &context.serving else { return pending().await };
            serving.follow(|affected| self.hosts_changed(affected)).await
        };
        tokio::select! {
            never = requests => never,
            never = ready => never,
            never = custom => never,
            never = serving => never,
            never = self.reload(&file_cas) => never,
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

    fn request_changed(&self, change: &Change<ObjectKey, Arc<Csr>>) {
        if let Some(old) = change.old.as_deref().and_then(serving_key) {
            self.serving_requests.lock().remove(&old);
        }
        match &change.new {
            Some(csr) => {
                self.serving_requests.lock().extend(serving_key(csr));
                self.enqueue(csr);
            }
            None => self.cleaning.cancel_timer(&change.key.name),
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

    /// Beside the refresh, so that a file which hangs stops nothing else.
    async fn reload(&self, file_cas: &Mutex<FileCas>) -> Infallible {
        loop {
            sleep(TICK).await;
            let current = file_cas.lock().clone();
            if let Ok(reloaded) = spawn_blocking(|| current.reloaded()).await {
                *file_cas.lock() = reloaded;
                self.signers_changed.notify_one();
            }
        }
    }

    async fn refresh(&self, file_cas: &Mutex<FileCas>) -> Infallible {
        loop {
            if timeout(2 * TICK, self.signers_changed.notified()).await.is_ok() {
                sleep(SETTLE).await;
            }
            self.publish(file_cas.lock().registry(self.context.custom.as_ref(), Timestamp::now()));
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
        }
        if old.configs != new.configs {
            self.report(&old, &new);
            let affected =
                |csr: &Csr| old.configs.get(&csr.signer_name) != new.configs.get(&csr.signer_name);
            self.context.requests.read(|all| {
                let open = all.range(..).map(|(_, csr)| csr).filter(|csr| csr.open.is_some());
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
    let node = csr.open.as_ref().filter(|_| waits)?.spec.requester().node()?;
    Some((node.to_owned(), csr.name.clone()))
}
