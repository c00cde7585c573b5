//! Which kinds the API server serves, from its aggregated discovery documents.
//!
//! They need no RBAC, and asking again costs one `304` however many kinds are awaited.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Request, StatusCode};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const MAX_AGE: Duration = Duration::from_secs(1);

/// One kind in one version of its group.
#[derive(Clone, Debug, Default)]
pub struct ServedKind {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    pub verbs: Vec<String>,
    pub short_names: Vec<String>,
    /// It has the `scale` subresource.
    pub can_scale: bool,
}

impl ServedKind {
    /// The path of its objects in one namespace, or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let Self { group, version, plural, .. } = self;
        let root = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        match namespace.filter(|_| self.is_namespaced) {
            Some(namespace) => format!("{root}/{version}/namespaces/{namespace}/{plural}"),
            None => format!("{root}/{version}/{plural}"),
        }
    }
}

/// One discovery document: the core group, or all the others.
#[derive(Default)]
pub struct ApiGroups {
    kinds: HashMap<String, Vec<ServedKind>>,
    /// For each group, a version whose server does not answer.
    stale_versions: HashMap<String, String>,
}

impl ApiGroups {
    /// The kinds of a group, those of its preferred version first.
    pub fn kinds(&self, group: &str) -> &[ServedKind] {
        self.kinds.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &ServedKind> {
        self.kinds.values().flatten()
    }

    /// Fails if the group may have more kinds than [`kinds`](Self::kinds) shows.
    pub fn require_complete(&self, group: &str) -> kube::Result<()> {
        let Some(version) = self.stale_versions.get(group) else { return Ok(()) };
        Err(refusal(503, &format!("the server behind {group}/{version} does not answer")))
    }

    fn read(document: &Value) -> Self {
        fn list(value: &Value) -> &[Value] {
            value.as_array().map_or(&[], Vec::as_slice)
        }
        let (text, mut all) =
            (|it: &Value| it.as_str().unwrap_or_default().to_owned(), Self::default());
        for item in list(&document["items"]) {
            let group = text(&item["metadata"]["name"]);
            for version in list(&item["versions"]) {
                if version["freshness"] == "Stale" {
                    all.stale_versions.insert(group.clone(), text(&version["version"]));
                }
                let kinds = list(&version["resources"]).iter().map(|resource| ServedKind {
                    group: group.clone(),
                    version: text(&version["version"]),
                    kind: text(&resource["responseKind"]["kind"]),
                    plural: text(&resource["resource"]),
                    is_namespaced: resource["scope"] == "Namespaced",
                    verbs: list(&resource["verbs"]).iter().map(text).collect(),
                    short_names: list(&resource["shortNames"]).iter().map(text).collect(),
                    can_scale: list(&resource["subresources"])
                        .iter()
                        .any(|it| it["subresource"] == "scale"),
                });
                all.kinds.entry(group.clone()).or_default().extend(kinds);
            }
        }
        all
    }
}

struct Fetched {
    groups: Arc<ApiGroups>,
    etag: Option<HeaderValue>,
    at: Instant,
}

pub struct Discovery {
    pub client: Client,
    core: Mutex<Option<Fetched>>,
    named: Mutex<Option<Fetched>>,
}

impl Discovery {
    pub fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, core: Mutex::default(), named: Mutex::default() })
    }

    /// The document that covers `group`, at most a second old.
    pub async fn covering(&self, group: &str) -> kube::Result<Arc<ApiGroups>> {
        let (path, slot) =
            if group.is_empty() { ("/api", &self.core) } else { ("/apis", &self.named) };
        let mut slot = slot.lock().await;
        if let Some(fresh) = slot.as_ref().filter(|it| it.at.elapsed() < MAX_AGE) {
            return Ok(fresh.groups.clone());
        }
        let fetched = self.fetch(path, slot.as_ref()).await?;
        Ok(slot.insert(fetched).groups.clone())
    }

    /// Waits until every document that has been fetched so far is too old to be used.
    pub(super) async fn await_expiry(&self) {
        sleep(MAX_AGE).await;
    }

    async fn fetch(&self, path: &str, known: Option<&Fetched>) -> kube::Result<Fetched> {
        let mut request = Request::get(path).header(ACCEPT, AGGREGATED);
        if let Some(etag) = known.and_then(|known| known.etag.as_ref()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let request = request.body(Body::empty()).map_err(kube::Error::HttpError)?;
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        let groups = match (head.status, known) {
            (StatusCode::NOT_MODIFIED, Some(known)) => known.groups.clone(),
            (StatusCode::OK, _) => {
                let document: Value =
                    serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
                if document["kind"] != "APIGroupDiscoveryList" {
                    return Err(refusal(406, &format!("discovery at {path} is not aggregated")));
                }
                ApiGroups::read(&document).into()
            }
            (code, _) => {
                return Err(refusal(
                    code.as_u16(),
                    &format!("discovery at {path} answered {code}"),
                ));
            }
        };
        Ok(Fetched { groups, etag: head.headers.get(ETAG).cloned(), at: Instant::now() })
    }
}

fn refusal(code: u16, message: &str) -> kube::Error {
    kube::Error::Api(Status::failure(message, "").with_code(code).boxed())
}
