//! The strict reader for the PEM of a CertificateSigningRequest.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";
/// Like Go's decoder, it ignores the bits past the last byte.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Decodes the request that the API server admitted.
///
/// The API server skips blocks that it cannot read, in ways that vary with its Go version. Were
/// we to choose another block than it did, we would sign a subject that admission never saw. So
/// the very first marker must open a block that every version accepts.
pub(super) fn first_request(pem: &[u8]) -> Result<Vec<u8>, &'static str> {
    let text = String::from_utf8_lossy(pem);
    let start = text.find(BEGIN).ok_or("it holds no PEM block")?;
    if start > 0 && !text[..start].ends_with('\n') {
        return Err("its first BEGIN marker is not at the start of a line");
    }
    let mut lines = text[start..].lines().map(|line| line.trim_end_matches([' ', '\t']));
    if lines.next() != Some("-----BEGIN CERTIFICATE REQUEST-----") {
        return Err("its first PEM block is not a CERTIFICATE REQUEST");
    }
    let mut body = String::with_capacity(text.len());
    for line in lines.skip_while(|line| line.contains(':') && !line.contains(DASHES)) {
        if line == "-----END CERTIFICATE REQUEST-----" {
            return BASE64.decode(body).map_err(|_| "its first PEM block is not valid base64");
        }
        body.extend(line.split([' ', '\t', '\r']));
    }
    Err("its first PEM block has no END line")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::pem::encode;

    fn request(der: &[u8]) -> String {
        encode("CERTIFICATE REQUEST", der)
    }

    #[test]
    fn a_request_may_have_text_headers_and_a_second_block() {
        let first = request(b"first");
        for text in [
            format!("notes\r\n{}", first.replace('\n', " \r\n")),
            first.replacen('\n', "\nComment: mine\n\n", 1),
            format!("{first}{}", request(b"second")),
            first.trim_end().to_owned(),
        ] {
            assert_eq!(first_request(text.as_bytes()).unwrap(), b"first", "{text}");
        }
    }

    #[test]
    fn a_first_block_that_the_api_server_would_skip_is_refused() {
        let skipped = request(b"unseen");
        for first in [
            format!("x{skipped}"),
            format!("\u{feff}{skipped}"),
            format!("-----END {skipped}"),
            skipped.replace("\n-----END", "-----END"),
            skipped.replace("\n-----END", "\n -----END"),
            skipped.replace("\n-----END", "\n\x0c\n-----END"),
            skipped.replace("\n-----END", "\nlate: header\n-----END"),
            skipped.replacen('\n', "\r\r\n", 1),
            skipped.replacen('\n', "\n-----END x: y\n", 1),
            format!("{} x\n", skipped.trim_end()),
        ] {
            let text = format!("{first}{}", request(b"admitted"));
            assert!(first_request(text.as_bytes()).is_err(), "{text}");
        }
    }
}
