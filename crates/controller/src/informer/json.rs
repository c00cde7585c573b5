//! Lists and watches in JSON, which serves for any kind.

use futures::{AsyncBufReadExt, Stream, stream};
use kube::api::ListParams;
use kube::core::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::collection::Collection;
use super::decode;
use super::list_watch::{Item, ListWatch};

type Parse<T> = Box<dyn Fn(&str) -> Result<T, String> + Send + Sync>;

pub struct JsonListWatch<T> {
    collection: Collection,
    parse: Parse<T>,
}

impl Collection {
    /// Reads each object as a `T`, which should have only the fields that are used.
    pub fn json<T: DeserializeOwned>(self) -> JsonListWatch<T> {
        self.json_with(|json| serde_json::from_str(json).map_err(|error| error.to_string()))
    }

    /// Reads each object's text with `parse`.
    pub fn json_with<T>(
        self,
        parse: impl Fn(&str) -> Result<T, String> + Send + Sync + 'static,
    ) -> JsonListWatch<T> {
        JsonListWatch { collection: self, parse: Box::new(parse) }
    }
}

impl<T> JsonListWatch<T> {
    fn event(&self, line: &[u8]) -> kube::Result<Item<T>> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: &'a RawValue,
        }
        let line = decode::text(line);
        let Event { r#type, object } =
            serde_json::from_str(&line).map_err(kube::Error::SerdeError)?;
        if r#type == "ERROR" {
            return Err(serde_json::from_str(object.get())
                .map_or_else(kube::Error::SerdeError, kube::Error::Api));
        }
        Ok(decode::item(r#type, object.get(), &self.parse))
    }
}

impl<T> ListWatch for JsonListWatch<T> {
    type Object = T;

    fn name(&self) -> &str {
        &self.collection.name
    }

    async fn list_page(
        &self,
        paging: ListParams,
        mut on_item: impl FnMut(Item<T>),
    ) -> kube::Result<Option<ListMeta>> {
        let send = |request| self.collection.client.request_stream(request);
        let Some(body) = self.collection.open_list(paging, send).await? else { return Ok(None) };
        let (mut body, mut splitter) = (std::pin::pin!(body), ListSplitter::default());
        loop {
            let chunk = body.fill_buf().await.map_err(kube::Error::ReadEvents)?;
            let length @ 1.. = chunk.len() else { return splitter.finish().map(Some) };
            splitter.push(chunk, |json| on_item(decode::item("ADDED", json, &self.parse)));
            body.consume_unpin(length);
        }
    }

    async fn watch(
        &self,
        version: String,
        seconds: u32,
    ) -> kube::Result<impl Stream<Item = kube::Result<Item<T>>>> {
        let request = self.collection.watch_request(&version, seconds).await?;
        let body = Box::pin(self.collection.client.request_stream(request).await?);
        Ok(stream::try_unfold(body, move |mut body| async move {
            let mut line = Vec::new();
            body.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents)?;
            // An event that was cut off has not moved our version, so the next watch repeats it.
            line.ends_with(b"\n").then(|| Ok((self.event(&line)?, body))).transpose()
        }))
    }
}

/// Hands over each item of a list as soon as it is whole, so that a page is never in memory.
#[derive(Default)]
struct ListSplitter {
    /// The list so far, with a `0` in the place of each item.
    envelope: Vec<u8>,
    /// The start of the item that the last chunk ended in.
    item: Vec<u8>,
    depth: usize,
    /// Whether the list's field that was opened last is an array, as only `items` is.
    is_in_array: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ListSplitter {
    /// An item lies in the list's object, and in its array.
    const ITEM_DEPTH: usize = 3;

    fn push(&mut self, chunk: &[u8], mut on_item: impl FnMut(&str)) {
        let (mut start, mut next) = (0, 0);
        while let Some(index) = self.skip_text(chunk, next) {
            let byte = &chunk[index];
            next = index + 1;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = *byte == b'\\',
                b'{' | b'[' => {
                    self.depth += 1;
                    self.is_in_array = if self.depth == Self::ITEM_DEPTH - 1 {
                        *byte == b'['
                    } else {
                        self.is_in_array
                    };
                    if self.is_in_array && self.depth == Self::ITEM_DEPTH {
                        self.envelope.extend(&chunk[std::mem::replace(&mut start, index)..index]);
                        self.envelope.push(b'0');
                    }
                }
                b'}' | b']' => {
                    if self.is_in_array && self.depth == Self::ITEM_DEPTH {
                        self.item.extend(&chunk[std::mem::replace(&mut start, index + 1)..=index]);
                        on_item(&decode::text(&self.item));
                        self.item.clear();
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                _ => {}
            }
        }
        let is_in_item = self.is_in_array && self.depth >= Self::ITEM_DEPTH;
        if is_in_item { &mut self.item } else { &mut self.envelope }.extend(&chunk[start..]);
    }

    /// The first byte at or after `from` that may matter. Most of a list is the inside of strings.
    fn skip_text(&self, chunk: &[u8], from: usize) -> Option<usize> {
        if self.is_in_string && !self.is_escaped {
            memchr::memchr2(b'"', b'\\', &chunk[from..]).map(|offset| from + offset)
        } else {
            (from < chunk.len()).then_some(from)
        }
    }

    /// The list's metadata. A list that was cut short is an error.
    fn finish(self) -> kube::Result<ListMeta> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
        }
        let list = serde_json::from_slice::<List>(&self.envelope);
        list.map(|list| list.metadata).map_err(kube::Error::SerdeError)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_is_chunked_and_never_when_cut_short() {
        let items = [r#"{"a":["}\"]\\",{"b":{}}]}"#, r#"{"é":"{"}"#];
        let list = format!(r#"{{"items":[{}],"metadata":{{"continue":"]"}}}}"#, items.join(","));
        let read = |list: &[u8], size| {
            let (mut splitter, mut found) = (ListSplitter::default(), Vec::new());
            list.chunks(size).for_each(|it| splitter.push(it, |item| found.push(item.to_owned())));
            Some((found, splitter.finish().ok()?.continue_?))
        };
        for size in 1..=list.len() {
            assert_eq!(
                read(list.as_bytes(), size),
                Some((items.map(String::from).into(), "]".into()))
            );
            assert_eq!(read(&list.as_bytes()[..size - 1], 7), None);
        }
    }
}
