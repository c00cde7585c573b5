//! gzip, for clients that ask for it. Text that serves for many answers is compressed once.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use crate::outbox::{Outbox, Unread};

/// Deflate, with no name and no time.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

pub(crate) enum Piece {
    New(String),
    Kept(Arc<KeptText>),
}

pub(crate) struct KeptText {
    text: Box<str>,
    deflated: OnceLock<Deflated>,
}

/// Blocks that refer to nothing before them and end on a whole byte, so that they can be joined.
struct Deflated {
    blocks: Bytes,
    crc: Crc,
}

/// A body that any number of clients may read.
#[derive(Clone)]
pub(crate) struct Answer {
    body: Result<Arc<Unread>, Arc<io::Error>>,
    is_gzip: bool,
}

impl Piece {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::New(text) => text,
            Self::Kept(kept) => kept.as_str(),
        }
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        self.as_str().as_bytes()
    }
}

impl KeptText {
    pub(crate) fn new(text: String) -> Self {
        Self { text: text.into(), deflated: OnceLock::new() }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    fn deflated(&self) -> io::Result<&Deflated> {
        match self.deflated.get() {
            Some(deflated) => Ok(deflated),
            None => deflate([self.text.as_bytes()].into_iter())
                .map(|it| self.deflated.get_or_init(|| it)),
        }
    }
}

impl Answer {
    /// Builds the text and compresses it off the async threads, which go on answering probes.
    pub(crate) async fn build(
        outbox: &Outbox,
        is_gzip: bool,
        pieces: impl FnOnce() -> io::Result<Vec<Piece>> + Send + 'static,
    ) -> Self {
        let build = move || {
            if is_gzip {
                gzip(pieces()?)
            } else {
                Ok(pieces()?.into_iter().map(Bytes::from_owner).collect())
            }
        };
        let built =
            tokio::task::spawn_blocking(build).await.unwrap_or_else(|panic| Err(panic.into()));
        Self { body: built.map(|it| outbox.hold(it)).map_err(Arc::new), is_gzip }
    }

    pub(crate) fn respond(self, content_type: &'static str) -> Response {
        let always = [(header::CONTENT_TYPE, content_type), (header::VARY, "accept-encoding")];
        match self.body {
            Ok(body) => {
                (always, self.is_gzip.then_some([(header::CONTENT_ENCODING, "gzip")]), body.read())
                    .into_response()
            }
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    }
}

fn gzip(pieces: Vec<Piece>) -> io::Result<Vec<Bytes>> {
    let (mut all, mut crc, mut pieces) =
        (vec![Bytes::from(GZIP_HEADER)], Crc::new(), pieces.into_iter().peekable());
    let mut add = |deflated: &Deflated| {
        crc.combine(&deflated.crc);
        all.push(deflated.blocks.clone());
    };
    while let Some(piece) = pieces.next() {
        if let Piece::Kept(kept) = &piece {
            add(kept.deflated()?);
        } else {
            let following = std::iter::from_fn(|| pieces.next_if(|it| matches!(it, Piece::New(_))));
            add(&deflate([piece].into_iter().chain(following))?);
        }
    }
    all.push(
        [&EMPTY_LAST_BLOCK[..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()]
            .concat()
            .into(),
    );
    Ok(all)
}

fn deflate(texts: impl Iterator<Item = impl AsRef<[u8]>>) -> io::Result<Deflated> {
    let (mut encoder, mut crc) = (DeflateEncoder::new(Vec::new(), Compression::fast()), Crc::new());
    for text in texts {
        crc.update(text.as_ref());
        encoder.write_all(text.as_ref())?;
    }
    Ok(Deflated { blocks: encoder.flush_finish()?.into_boxed_slice().into(), crc })
}

pub(crate) fn accepts_gzip(request: &HeaderMap) -> bool {
    let headers = request.get_all(header::ACCEPT_ENCODING).into_iter();
    headers.filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(',')).any(|offer| {
        let (coding, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let weight = weight.split_once('=').and_then(|(_, it)| it.trim().parse::<f32>().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn new_and_kept_pieces_join_into_one_gzip_member() {
        let long = String::from_iter((0..50_000).map(|it| format!("series {it}\n")));
        let kept = Arc::new(KeptText::new(long.clone()));
        for first in ["", "series 1\n"] {
            let new = |text: &str| Piece::New(text.into());
            let pieces = vec![
                new(first),
                Piece::Kept(kept.clone()),
                new(&long),
                new("end"),
                Piece::Kept(kept.clone()),
            ];
            let (expected, mut text) =
                (String::from_iter(pieces.iter().map(Piece::as_str)), String::new());
            flate2::read::GzDecoder::new(&gzip(pieces).unwrap().concat()[..])
                .read_to_string(&mut text)
                .unwrap();
            assert!(text == expected);
        }
    }

    #[test]
    fn gzip_must_be_offered_and_not_ruled_out() {
        let accepts = |offers: &str| {
            accepts_gzip(
                &[(header::ACCEPT_ENCODING, offers.parse().unwrap())].into_iter().collect(),
            )
        };
        assert_eq!(["gzip", "br, GZIP;q=0.5"].map(accepts), [true; 2]);
        assert_eq!(["", "identity", "gzip; q=0.0, br"].map(accepts), [false; 3]);
    }
}
