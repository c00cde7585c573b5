//! gzip, for clients that ask for it.

use std::io::{self, Write};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::outbox::Outbox;

/// Builds the text, in pieces, and compresses it off the async threads, which go on answering probes.
pub(crate) async fn respond(
    outbox: &Outbox,
    request: &HeaderMap,
    content_type: &'static str,
    pieces: impl FnOnce() -> io::Result<Vec<String>> + Send + 'static,
) -> Response {
    let gzip = accepts_gzip(request);
    let build = move || if gzip { compress(pieces()?) } else { pieces().map(plain) };
    match tokio::task::spawn_blocking(build).await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(pieces) => {
            let body = outbox.send(pieces);
            let always = [(header::CONTENT_TYPE, content_type), (header::VARY, "accept-encoding")];
            (always, gzip.then_some([(header::CONTENT_ENCODING, "gzip")]), body).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn plain(pieces: Vec<String>) -> Vec<Vec<u8>> {
    pieces.into_iter().map(String::into_bytes).collect()
}

fn compress(pieces: Vec<String>) -> io::Result<Vec<Vec<u8>>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    pieces.into_iter().try_for_each(|piece| encoder.write_all(piece.as_bytes()))?;
    Ok(vec![encoder.finish()?])
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let headers = request.get_all(header::ACCEPT_ENCODING).into_iter();
    headers.filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(',')).any(|offer| {
        let (coding, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let weight = weight.split_once('=').and_then(|(_, it)| it.trim().parse::<f32>().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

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
