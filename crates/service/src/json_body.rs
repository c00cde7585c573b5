//! Mends the API server's JSON where one user's text would fail a whole list or watch.
//!
//! - `managedFields` may hold bytes that are not UTF-8. They become U+FFFD.
//! - serde_json refuses a map whose first key is `$serde_json::private::RawValue`. So a first key that
//!   begins with `$`, which nothing here reads or writes back, gets `_` before it.

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use http_body_util::combinators::MapFrame;

/// The API server writes no space between tokens, and no string holds a bare quote.
const DOLLAR_KEYS: [&str; 2] = [r#"{"$"#, r#"{"\u0024"#];

/// Other responses pass as they are.
pub(crate) fn repair<B: Body<Data = Bytes>>(
    response: Response<B>,
) -> Response<MapFrame<B, impl FnMut(Frame<Bytes>) -> Frame<Bytes>>> {
    let headers = response.headers();
    let is_json = !headers.contains_key(CONTENT_ENCODING)
        && headers
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
    let mut repair = Repair::default();
    response.map(|body| {
        body.map_frame(move |frame| {
            frame.map_data(|data| if is_json { repair.next(data) } else { data })
        })
    })
}

#[derive(Default)]
struct Repair {
    /// The start of a character or key that the next chunk may finish.
    unfinished: Vec<u8>,
}

impl Repair {
    fn next(&mut self, chunk: Bytes) -> Bytes {
        let is_sound = |text: &str| !DOLLAR_KEYS.iter().any(|key| text.contains(key));
        if self.unfinished.is_empty()
            && str::from_utf8(&chunk).is_ok_and(is_sound)
            && unfinished_key(&chunk) == 0
        {
            return chunk;
        }
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend_from_slice(&chunk);
        let character = bytes.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        self.unfinished = bytes.split_off(bytes.len() - character.max(unfinished_key(&bytes)));
        let text = String::from_utf8_lossy(&bytes).into_owned();
        DOLLAR_KEYS.iter().fold(text, |text, key| text.replace(key, r#"{"_$"#)).into()
    }
}

/// How many of the last bytes may begin one of [`DOLLAR_KEYS`].
fn unfinished_key(bytes: &[u8]) -> usize {
    let starts = DOLLAR_KEYS.iter().flat_map(|key| (1..key.len()).map(|end| &key[..end]));
    starts.filter(|start| bytes.ends_with(start.as_bytes())).map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_becomes(bytes: &[u8], expected: &str) {
        for size in 1..=bytes.len() {
            let mut repair = Repair::default();
            let chunks = bytes.chunks(size).map(|chunk| repair.next(Bytes::copy_from_slice(chunk)));
            assert_eq!(Vec::from_iter(chunks.flatten()), expected.as_bytes(), "chunks of {size}");
        }
    }

    #[test]
    fn only_broken_characters_are_replaced() {
        let bytes = ["aé€😀".as_bytes(), b"\xff\xf0\x9f\x98b\xe2\x82", "😀}".as_bytes()].concat();
        assert_becomes(&bytes, "aé€😀\u{fffd}\u{fffd}b\u{fffd}😀}");
    }

    #[test]
    fn only_first_keys_are_renamed_however_they_are_spelt() {
        assert_becomes(
            br#"{"$a":{"\u0024b":"{\"$c{","$d":"$e"},"f":{"\u0025":{}}}"#,
            r#"{"_$a":{"_$b":"{\"$c{","$d":"$e"},"f":{"\u0025":{}}}"#,
        );
    }
}
