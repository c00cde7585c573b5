//! Which kinds the API server serves, from its aggregated discovery documents.
//!
//! They need no RBAC, and asking again costs one `304` however many names are waiting for a CRD.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Request, StatusCode};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use kube::client::Body;
use kube::core::Status;
use purser_quota_core::{Kind, Served};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const MAX_AGE: Duration = Duration::from_secs(1);
/// The stock controller counts only kinds with all of these.
const VERBS: [&str; 4] = ["create", "list", "watch", "delete"];

/// The core group, or all the others.
#[derive(Deserialize)]
pub(crate) struct Document {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    /// The preferred one first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
    verbs: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

impl Resource {
    fn is_countable(&self) -> bool {
        let has = |verb: &&str| self.verbs.iter().flatten().any(|it| it == verb);
        self.scope == "Namespaced" && VERBS.iter().all(has)
    }
}

impl Document {
    /// What the `kind` of a manifest is.
    pub(crate) fn served(&self, group: &str, kind: &str) -> Served {
        let mut resources = self.versions(group).flat_map(|version| &version.resources);
        match resources.find(|it| it.response_kind.as_ref().is_some_and(|it| it.kind == kind)) {
            Some(found) if found.scope == "Namespaced" => {
                Served::Namespaced(Kind::new(group, &found.resource))
            }
            Some(_) => Served::ClusterWide,
            None => Served::Unknown,
        }
    }

    fn locate(&self, kind: &Kind) -> kube::Result<Option<ApiResource>> {
        let group = kind.group();
        let is_it = |it: &Resource| it.resource == kind.resource() && it.is_countable();
        if let Some(found) = self.versions(group).find(|it| it.resources.iter().any(is_it)) {
            return Ok(Some(resource(group, &found.version, kind.resource())));
        }
        match self.versions(group).find(|version| version.freshness == "Stale") {
            Some(Version { version, .. }) => {
                Err(refusal(503, &format!("the server behind {group}/{version} does not answer")))
            }
            None => Ok(None),
        }
    }

    fn versions(&self, group: &str) -> impl Iterator<Item = &Version> {
        let group = self.items.iter().find(|it| it.metadata.name == group);
        group.into_iter().flat_map(|group| &group.versions)
    }
}

struct Fetched {
    document: Arc<Document>,
    etag: Option<HeaderValue>,
    at: Instant,
}

pub(crate) struct Discovery {
    client: Client,
    core: Mutex<Option<Fetched>>,
    named: Mutex<Option<Fetched>>,
}

impl Discovery {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, core: Mutex::default(), named: Mutex::default() }
    }

    /// Where a kind is served, or `None` if there is no such kind to count.
    pub(crate) async fn locate(&self, kind: &Kind) -> kube::Result<Option<ApiResource>> {
        match kind.as_str() {
            "pods" => Ok(Some(resource("", "v1", "pods"))),
            _ => self.document(kind.group()).await?.locate(kind),
        }
    }

    /// Waits until asking about `kind` again would ask the API server.
    pub(crate) async fn expiry(&self, kind: &Kind) {
        let fetched = self.slot(kind.group()).1.lock().await.as_ref().map(|it| it.at);
        sleep_until(fetched.unwrap_or_else(Instant::now) + MAX_AGE).await;
    }

    /// The document that covers `group`.
    pub(crate) async fn document(&self, group: &str) -> kube::Result<Arc<Document>> {
        let (path, slot) = self.slot(group);
        let mut slot = slot.lock().await;
        if let Some(fresh) = slot.as_ref().filter(|it| it.at.elapsed() < MAX_AGE) {
            return Ok(fresh.document.clone());
        }
        let fetched = self.fetch(path, slot.as_ref()).await?;
        Ok(slot.insert(fetched).document.clone())
    }

    fn slot(&self, group: &str) -> (&'static str, &Mutex<Option<Fetched>>) {
        if group.is_empty() { ("/api", &self.core) } else { ("/apis", &self.named) }
    }

    async fn fetch(&self, path: &str, known: Option<&Fetched>) -> kube::Result<Fetched> {
        let mut request = Request::get(path).header(ACCEPT, AGGREGATED);
        if let Some(etag) = known.and_then(|known| known.etag.as_ref()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let request = request.body(Body::empty()).map_err(kube::Error::HttpError)?;
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        let document = match (head.status, known) {
            (StatusCode::NOT_MODIFIED, Some(known)) => known.document.clone(),
            (StatusCode::OK, _) => {
                serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?
            }
            (code, _) => {
                return Err(refusal(
                    code.as_u16(),
                    &format!("discovery at {path} answered {code}"),
                ));
            }
        };
        Ok(Fetched { document, etag: head.headers.get(ETAG).cloned(), at: Instant::now() })
    }
}

/// The `kind` is left empty, as reading needs only the path.
pub(crate) fn resource(group: &str, version: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural)
}

fn refusal(code: u16, message: &str) -> kube::Error {
    kube::Error::Api(Status::failure(message, "").with_code(code).boxed())
}
