//! Lists and watches in JSON, which serves for any kind.

use std::convert::Infallible;
use std::fmt::Debug;

use futures::{Stream, StreamExt};
use kube::api::{ListParams, WatchEvent as Wire, WatchParams};
use kube::core::ListMeta;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::{Source, WatchEvent, Watched, follow};

/// Reads through kube. Of `selectors`, only the label and field selectors are used.
pub struct JsonSource<K> {
    pub api: Api<K>,
    pub selectors: ListParams,
}

impl<K: Resource + Clone + Debug + DeserializeOwned> Source for JsonSource<K> {
    type Object = K;

    async fn page(&self, paging: ListParams, on_object: impl FnMut(K)) -> kube::Result<ListMeta> {
        let params = ListParams {
            label_selector: self.selectors.label_selector.clone(),
            field_selector: self.selectors.field_selector.clone(),
            ..paging
        };
        let page = self.api.list(&params).await?;
        page.items.into_iter().for_each(on_object);
        Ok(page.metadata)
    }

    async fn watch(
        &self,
        version: String,
        seconds: u32,
    ) -> kube::Result<impl Stream<Item = kube::Result<Watched<K>>>> {
        let params = WatchParams {
            label_selector: self.selectors.label_selector.clone(),
            field_selector: self.selectors.field_selector.clone(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let version_of = |object: &K| object.meta().resource_version.clone();
        Ok(self.api.watch(&params, &version).await?.map(move |event| match event? {
            Wire::Error(status) => Err(kube::Error::Api(status)),
            Wire::Bookmark(bookmark) => Ok((Some(bookmark.metadata.resource_version), None)),
            Wire::Added(object) | Wire::Modified(object) => {
                Ok((version_of(&object), Some(WatchEvent::Applied(object))))
            }
            Wire::Deleted(object) => Ok((version_of(&object), Some(WatchEvent::Deleted(object)))),
        }))
    }
}

/// [`follow`] for a [`JsonSource`].
pub async fn list_and_watch<K>(
    api: Api<K>,
    selectors: ListParams,
    on_event: impl FnMut(WatchEvent<K>),
) -> Infallible
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    follow(&JsonSource { api, selectors }, on_event).await
}
