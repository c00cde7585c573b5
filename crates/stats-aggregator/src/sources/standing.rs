//! Watches policy reports and Gatekeeper's constraints. They say how things are now, so nothing is
//! stored, and every replica keeps its own copy.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::{Client, ResourceExt};
use purser_stats_core::violations::{Report, StandingIndex};
use tokio::sync::watch;

use super::SourceSink;
use super::kinds::{KindWatcher, Projection};
use super::lister::CONSTRAINTS;

const REPORT_GROUPS: [&str; 2] = ["wgpolicyk8s.io", "openreports.io"];

#[derive(Clone, Default)]
pub(crate) enum Standing {
    #[default]
    NotWatched,
    Unreadable(String),
    Known {
        index: Arc<StandingIndex>,
        /// The cluster has a kind of policy report, and it is watched.
        has_reports: bool,
    },
}

pub(super) struct StandingWatcher {
    kinds: KindWatcher<Report>,
    /// Set if reports are watched. Constraints alone belong to Gatekeeper's source, which has a status.
    status: Option<SourceSink>,
    published: watch::Sender<Standing>,
}

impl Standing {
    pub(crate) fn index(&self) -> Option<&StandingIndex> {
        if let Self::Known { index, .. } = self { Some(index) } else { None }
    }
}

impl StandingWatcher {
    pub(super) fn new(
        client: Client,
        sink: SourceSink,
        reports: bool,
        published: watch::Sender<Standing>,
    ) -> Self {
        let groups = REPORT_GROUPS.into_iter().filter(|_| reports).chain([CONSTRAINTS]);
        published.send_replace(Standing::Unreadable("they have not been listed yet".into()));
        let kinds =
            KindWatcher::new(client, sink.cluster.clone(), &Vec::from_iter(groups), projection);
        Self { kinds, status: reports.then_some(sink), published }
    }

    pub(super) async fn run(mut self, interval: Duration) -> Infallible {
        loop {
            let reports = self.kinds.current().await;
            if let Some(sink) = &self.status {
                sink.record_status(reports.as_ref().err().cloned()).await;
            }
            let has_reports = REPORT_GROUPS.iter().any(|it| self.kinds.has_kind_in(it));
            self.published.send_replace(reports.map_or_else(Standing::Unreadable, |reports| {
                Standing::Known {
                    index: StandingIndex::new(reports.iter().map(|it| &**it)).into(),
                    has_reports,
                }
            }));
            tokio::time::sleep(interval).await;
        }
    }
}

fn projection(cluster: Arc<str>, group: &str, kind: &str) -> Option<Projection<Report>> {
    if group == CONSTRAINTS {
        let kind = kind.to_owned();
        return Some(Box::new(move |it| {
            Report::of_constraint(&cluster, &kind, &it.name_any(), &it.data["status"])
        }));
    }
    let is_report =
        ["PolicyReport", "ClusterPolicyReport", "Report", "ClusterReport"].contains(&kind);
    is_report.then(|| -> Projection<Report> {
        Box::new(move |it| Report::of_results(&cluster, it.metadata.namespace.as_deref(), &it.data))
    })
}
