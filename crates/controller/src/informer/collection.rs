//! Which objects are listed and watched, and the requests that ask for them.

use std::sync::Arc;

use futures::AsyncReadExt;
use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use kube::{Client, Resource};

use super::discovery::{Discovery, ServedKind};

type HttpRequest = http::Request<Vec<u8>>;

/// The objects of one kind, in one namespace or all, that some selectors match.
pub struct Collection {
    pub client: Client,
    /// What logs call it. Unless the kind is discovered, this is its path.
    pub name: String,
    discovered: Option<DiscoveredKind>,
    selectors: ListParams,
    is_metadata_only: bool,
    is_optional: bool,
}

struct DiscoveredKind {
    discovery: Arc<Discovery>,
    group: String,
    is_match: Box<dyn Fn(&ServedKind) -> bool + Send + Sync>,
    namespace: Option<String>,
}

impl Collection {
    pub fn of<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>) -> Self {
        Self::at(client, K::url_path(&(), namespace))
    }

    pub fn at(client: &Client, path: String) -> Self {
        let (client, selectors) = (client.clone(), ListParams::default());
        Self {
            client,
            name: path,
            discovered: None,
            selectors,
            is_metadata_only: false,
            is_optional: false,
        }
    }

    /// The first kind of `group` that `is_match`, wherever it is served at the time. Anyone may read
    /// discovery, so this tells a missing kind from a forbidden one, as a list cannot.
    pub fn discovered(
        discovery: &Arc<Discovery>,
        (group, name): (&str, &str),
        namespace: Option<&str>,
        is_match: impl Fn(&ServedKind) -> bool + Send + Sync + 'static,
    ) -> Self {
        let kind = DiscoveredKind {
            discovery: discovery.clone(),
            group: group.into(),
            is_match: Box::new(is_match),
            namespace: namespace.map(String::from),
        };
        Self { discovered: Some(kind), ..Self::at(&discovery.client, name.into()) }
    }

    #[must_use]
    pub fn labels(self, selector: &str) -> Self {
        Self { selectors: self.selectors.labels(selector), ..self }
    }

    #[must_use]
    pub fn fields(self, selector: &str) -> Self {
        Self { selectors: self.selectors.fields(selector), ..self }
    }

    /// Narrows the collection to one name. Reading it this way takes the right to list, not to get.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        self.fields(&format!("metadata.name={name}"))
    }

    /// Marks a kind that may not be installed. For any other, a 404 is a failure, such as a proxy's.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    #[must_use]
    pub fn metadata_only(self, is_metadata_only: bool) -> Self {
        Self { is_metadata_only, ..self }
    }

    /// Sends the request for one page of a list. `None` if the kind is not installed.
    pub async fn open_list<T, Sent: Future<Output = kube::Result<T>>>(
        &self,
        paging: ListParams,
        send: impl FnOnce(HttpRequest) -> Sent,
    ) -> kube::Result<Option<T>> {
        let Some(path) = self.path().await? else { return Ok(None) };
        let ListParams { limit, continue_token, .. } = paging;
        let params = ListParams { limit, continue_token, ..self.selectors.clone() };
        let build = if self.is_metadata_only { Request::list_metadata } else { Request::list };
        let request = build(&path, &params).map_err(kube::Error::BuildRequest)?;
        match (send(request).await, &self.discovered) {
            (Err(kube::Error::Api(status)), None) if status.code == 404 && self.is_optional => {
                Ok(None)
            }
            // A 404 is a failure only if discovery, asked afresh, still has the kind.
            (Err(kube::Error::Api(status)), Some(kind)) if status.code == 404 => {
                kind.discovery.await_expiry().await;
                self.path().await?.map_or(Ok(None), |_| Err(kube::Error::Api(status)))
            }
            (sent, _) => sent.map(Some),
        }
    }

    /// The request for a watch, with bookmarks, that the server ends after `seconds`.
    pub async fn watch_request(&self, version: &str, seconds: u32) -> kube::Result<HttpRequest> {
        let gone =
            || kube::Error::Api(Status::failure("the kind is gone", "").with_code(404).boxed());
        let path = self.path().await?.ok_or_else(gone)?;
        let ListParams { label_selector, field_selector, .. } = self.selectors.clone();
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let build = if self.is_metadata_only { Request::watch_metadata } else { Request::watch };
        build(&path, &params.timeout(seconds), version).map_err(kube::Error::BuildRequest)
    }

    async fn path(&self) -> kube::Result<Option<Request>> {
        let Some(DiscoveredKind { discovery, group, is_match, namespace }) = &self.discovered
        else {
            return Ok(Some(Request::new(&self.name)));
        };
        let groups = discovery.covering(group).await?;
        match groups.kinds(group).iter().find(|kind| is_match(kind)) {
            Some(kind) => Ok(Some(Request::new(kind.path(namespace.as_deref())))),
            None => groups.require_complete(group).map(|()| None),
        }
    }
}

/// Sends a request and returns the answer's bytes. Unlike kube's own calls, this does not fail on an
/// object that cannot be decoded.
pub async fn call(client: &Client, request: HttpRequest) -> kube::Result<Vec<u8>> {
    let (mut answer, mut bytes) =
        (std::pin::pin!(client.request_stream(request).await?), Vec::new());
    answer.read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)?;
    Ok(bytes)
}
