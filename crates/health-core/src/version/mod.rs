//! The rows of `cluster_version`, from a ClusterVersion or from what purser has observed.

mod history;
mod release;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::history::Entry;
pub use self::history::History;
pub use self::release::Release;
use crate::json::{list, text, time};
use crate::{Conditions, Status, UnixSeconds, operator};

#[derive(Debug, PartialEq)]
pub struct VersionRow<'a> {
    /// The `type` label.
    pub kind: &'static str,
    pub version: &'a str,
    pub image: &'a str,
    pub from_version: &'a str,
    /// 0 if unknown.
    pub time: UnixSeconds,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterVersion {
    pub running: Release,
    pub conditions: Conditions,
    created: Option<UnixSeconds>,
    /// `None` if it cannot be read.
    history: Option<History>,
    desired_update: Option<Release>,
    upstream: String,
    channel: String,
    updates: usize,
}

#[derive(Debug, PartialEq)]
pub struct VersionChange<'a> {
    pub version: &'a str,
    pub from_version: &'a str,
    pub started: Option<UnixSeconds>,
    pub completed: Option<UnixSeconds>,
}

impl ClusterVersion {
    pub fn read(object: &Value) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let update = &spec["desiredUpdate"];
        Self {
            running: Release::read(&status["desired"]),
            conditions: operator::stated(object),
            created: time(&object["metadata"]["creationTimestamp"]),
            history: Some(History::read(&status["history"])),
            desired_update: update.is_object().then(|| Release::read(update)),
            upstream: text(&spec["upstream"]).into(),
            channel: text(&spec["channel"]).into(),
            updates: list(&status["availableUpdates"]).len(),
        }
    }

    /// The nearest equivalent on plain Kubernetes.
    pub fn observed(
        running: Release,
        created: Option<UnixSeconds>,
        history: Option<History>,
    ) -> Self {
        Self { running, created, history, ..Self::default() }
    }

    pub fn rows(&self) -> Vec<VersionRow<'_>> {
        let entries = self.history.as_ref().map_or(&[][..], History::entries);
        let mut completed = entries.iter().filter(|entry| entry.completed);
        let (last, before_last) = (completed.next(), completed.next());
        let from = version_of(last);
        let mut rows = vec![row("current", Some(&self.running), from, self.running.created)];
        if self.history.is_some() {
            let oldest = entries.last();
            let installed = version_of(last.and(oldest));
            rows.push(row("cluster", Some(&self.running), installed, self.created));
            rows.push(row("initial", oldest.map(|entry| &entry.release), "", self.created));
        }
        if let Some(last) = last {
            rows.push(row("completed", Some(&last.release), version_of(before_last), last.ended));
        }
        if let Some(newest) = entries.first().filter(|entry| !entry.completed) {
            rows.push(row("updating", Some(&newest.release), from, newest.started));
        }
        let pending = self.desired_update.as_ref().filter(|it| it.image != self.running.image);
        if pending.is_some() {
            rows.push(row("desired", pending, from, self.latest_time(entries.first())));
        }
        if let Some(failing) = self.conditions.get("Failing").filter(|it| it.status == Status::True)
        {
            rows.push(row("failure", pending.or(Some(&self.running)), from, failing.since));
        }
        rows
    }

    /// Latest first.
    pub fn changes(&self) -> impl Iterator<Item = VersionChange<'_>> {
        let entries = self.history.as_ref().map_or(&[][..], History::entries);
        entries.iter().enumerate().map(|(index, entry)| VersionChange {
            version: &entry.release.version,
            from_version: version_of(entries.get(index + 1)),
            started: entry.started,
            completed: entry.ended.filter(|_| entry.completed),
        })
    }

    /// The upstream, the channel and the count, if the cluster looks for updates.
    pub fn available_updates(&self) -> Option<(&str, &str, usize)> {
        let upstream = Some(self.upstream.as_str()).filter(|upstream| !upstream.is_empty());
        (upstream.is_some() || self.updates > 0 || self.conditions.is_true("RetrievedUpdates"))
            .then(|| (upstream.unwrap_or("<default>"), self.channel.as_str(), self.updates))
    }

    fn latest_time(&self, newest: Option<&Entry>) -> Option<UnixSeconds> {
        let of_entry = newest.into_iter().flat_map(|entry| [entry.started, entry.ended]);
        let of_conditions = self.conditions.iter().map(|(_, condition)| condition.since);
        of_entry.chain(of_conditions).chain([self.created]).max().flatten()
    }
}

fn version_of(entry: Option<&Entry>) -> &str {
    entry.map_or("", |entry| &entry.release.version)
}

fn row<'a>(
    kind: &'static str,
    release: Option<&'a Release>,
    from_version: &'a str,
    time: Option<UnixSeconds>,
) -> VersionRow<'a> {
    let (version, image) = release.map_or(("", ""), |release| (&release.version, &release.image));
    VersionRow { kind, version, image, from_version, time: time.unwrap_or(0) }
}

/// What an installer left in its ConfigMap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Installer {
    pub version: String,
    pub invoker: String,
}

impl Installer {
    pub fn read(config_map: &Value) -> Self {
        let key = |key: &str| config_map["data"][key].as_str().unwrap_or("<missing>").to_owned();
        Self { version: key("version"), invoker: key("invoker") }
    }
}
