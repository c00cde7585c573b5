//! Lists and watches a kind of the core group as protobuf.

use futures::{Stream, stream};
use http_body_util::BodyExt;
use kube::api::ListParams;
use kube::client::Body;
use kube::core::ListMeta;
use purser_controller::{Collection, Item, ListWatch, ObjectKey};

use super::calls::{AnyObject, WireStatus, decode, send};
use super::framing::{ListDecoder, WatchDecoder};

type Parse<T> = Box<dyn Fn(&[u8]) -> Result<T, String> + Send + Sync>;

pub(crate) struct ProtobufListWatch<T> {
    collection: Collection,
    parse: Parse<T>,
}

impl<T> ProtobufListWatch<T> {
    pub(crate) fn new(
        collection: Collection,
        parse: impl Fn(&[u8]) -> Result<T, String> + Send + Sync + 'static,
    ) -> Self {
        Self { collection, parse: Box::new(parse) }
    }

    fn item(&self, event_type: &[u8], object: &[u8]) -> Item<T> {
        let identity = decode::<AnyObject>(object).unwrap_or_default().metadata;
        let key = ObjectKey::new(&identity.namespace, &identity.name);
        Item::new(event_type, key, identity.resource_version, || (self.parse)(object))
    }

    async fn next_event(
        &self,
        body: &mut Body,
        decoder: &mut WatchDecoder,
    ) -> kube::Result<Option<Item<T>>> {
        loop {
            match decoder.next_frame()? {
                Some((b"ERROR", status)) => return Err(decode::<WireStatus>(status)?.into()),
                Some((event_type, object)) => return Ok(Some(self.item(event_type, object))),
                None => {}
            }
            // An event that was cut off has not moved our version, so the next watch repeats it.
            let Some(frame) = body.frame().await else { return Ok(None) };
            decoder.push(&frame?.into_data().unwrap_or_default());
        }
    }
}

impl<T> ListWatch for ProtobufListWatch<T> {
    type Object = T;
    /// Pages are decoded as they stream, so their size only bounds what the API server holds.
    const PAGE_SIZE: u32 = 5000;

    fn name(&self) -> &str {
        &self.collection.name
    }

    async fn list_page(
        &self,
        paging: ListParams,
        mut on_item: impl FnMut(Item<T>),
    ) -> kube::Result<Option<ListMeta>> {
        let opened = self.collection.open_list(paging, |it| send(&self.collection.client, it));
        let Some(mut body) = opened.await? else { return Ok(None) };
        let mut decoder = ListDecoder::default();
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            decoder.push(&chunk, &mut |object| on_item(self.item(b"ADDED", object)))?;
        }
        let list = decoder.finish()?;
        let (resource_version, continue_) = (list.resource_version, list.continue_token);
        Ok(Some(ListMeta { resource_version, continue_, ..ListMeta::default() }))
    }

    async fn watch(
        &self,
        version: String,
        seconds: u32,
    ) -> kube::Result<impl Stream<Item = kube::Result<Item<T>>>> {
        let request = self.collection.watch_request(&version, seconds).await?;
        let reader = (send(&self.collection.client, request).await?, WatchDecoder::default());
        Ok(stream::try_unfold(reader, move |(mut body, mut decoder)| async move {
            Ok(self.next_event(&mut body, &mut decoder).await?.map(|it| (it, (body, decoder))))
        }))
    }
}
