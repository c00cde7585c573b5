//! Asks a question of a snapshot, reads the lists that it missed, and asks again.

use std::sync::Arc;

use futures::{StreamExt, stream};
use purser_controller::{Collection, Discovery, ServedKind, call, list};
use purser_quota_core::fit::{ApiKind, Query, Snapshot, Stored};
use purser_quota_core::{Detail, Rules};
use purser_service::error_chain;

const LISTS_AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot discover the cluster's kinds")]
    Discovery(#[source] Box<kube::Error>),
    #[error("the check was interrupted")]
    Interrupted(#[from] tokio::task::JoinError),
}

pub struct Reader {
    pub discovery: Arc<Discovery>,
    pub rules: Rules,
}

impl Reader {
    /// A snapshot that knows the cluster's kinds, and none of its objects.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        let documents =
            tokio::try_join!(self.discovery.covering(""), self.discovery.covering("apps"));
        let (core, named) = documents.map_err(|it| Error::Discovery(it.into()))?;
        let kinds = core.all().chain(named.all()).map(|it| ApiKind {
            group: it.group.clone(),
            version: it.version.clone(),
            kind: it.kind.clone(),
            plural: it.plural.clone(),
            short_names: it.short_names.clone(),
            is_namespaced: it.is_namespaced,
            can_scale: it.can_scale,
        });
        Ok(Snapshot::new(kinds, self.rules, jiff::Timestamp::now().as_second()))
    }

    /// The question runs off the async threads, where megabytes of JSON would hold up the watches.
    pub async fn ask<T: Send + 'static>(
        &self,
        mut snapshot: Snapshot,
        question: impl Fn(&Snapshot) -> T + Send + Sync + 'static,
    ) -> Result<(T, Snapshot), Error> {
        let question = Arc::new(question);
        loop {
            let (question, answer) = (question.clone(), snapshot);
            let answer = tokio::task::spawn_blocking(move || (question(&answer), answer)).await?;
            snapshot = answer.1;
            let missing = snapshot.take_missing();
            if missing.is_empty() {
                return Ok((answer.0, snapshot));
            }
            let reads = missing
                .into_iter()
                .map(|query| self.read(path(&snapshot, &query), query, snapshot.unix_seconds));
            let mut lists = stream::iter(Vec::from_iter(reads)).buffer_unordered(LISTS_AT_ONCE);
            while let Some((query, objects)) = lists.next().await {
                snapshot.insert(query, objects);
            }
        }
    }

    async fn read(
        &self,
        path: String,
        query: Query,
        unix_seconds: i64,
    ) -> (Query, Result<Vec<Stored>, String>) {
        let (client, rules, wanted) = (&self.discovery.client, self.rules, query.clone());
        let parse = move |json: &str| {
            Stored::read(&wanted, json, rules, unix_seconds).map_err(|it| error_chain(&it))
        };
        let mut all =
            Collection::at(client, path.clone()).metadata_only(query.detail == Detail::Metadata);
        if let Some(name) = &query.name {
            // Tenants may get their Namespace, and controllers may list it.
            let request = http::Request::get(format!("{path}/{name}")).body(Vec::new());
            match async { call(client, request.map_err(kube::Error::HttpError)?).await }.await {
                Ok(json) => {
                    return (query, parse(&String::from_utf8_lossy(&json)).map(|it| vec![it]));
                }
                Err(kube::Error::Api(status)) if status.code == 404 => {
                    return (query, Ok(Vec::new()));
                }
                Err(_) => all = all.named(name),
            }
        }
        // A list that left out an object which cannot be decoded would look complete.
        let listed = list(
            query
                .fields()
                .into_iter()
                .fold(all, Collection::fields)
                .json_with(move |it| Ok(parse(it))),
        )
        .await;
        let objects = listed.map_err(|error| match error {
            kube::Error::Api(status) if status.is_forbidden() => "it is forbidden".into(),
            other => error_chain(&other),
        });
        (query, objects.and_then(|it| it.into_iter().collect()))
    }
}

fn path(snapshot: &Snapshot, query: &Query) -> String {
    let ApiKind { group, version, plural, is_namespaced, .. } =
        snapshot.served(&query.kind).cloned().unwrap_or_default();
    ServedKind { group, version, plural, is_namespaced, ..ServedKind::default() }
        .path(Some(&query.namespace))
}
