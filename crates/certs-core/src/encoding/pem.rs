//! PEM, read in two ways: strictly for requests, and forgivingly for an operator's files.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Decodes the request that the API server admitted.
///
/// The API server skips blocks that it cannot read, in ways that vary with its Go version. Were
/// we to choose another block than it did, we would sign a subject that admission never saw. So
/// the very first marker must open a block that every version accepts.
pub(crate) fn first_request(pem: &[u8]) -> Result<Vec<u8>, &'static str> {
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

pub(crate) struct Block {
    pub(crate) label: String,
    pub(crate) encrypted: bool,
    pub(crate) der: Vec<u8>,
}

/// Decodes every block of a file, whatever text, line ends or indentation surround them.
///
/// A block that is cut short is an error, since the file is probably still being written.
pub(crate) fn blocks(file: &[u8]) -> Result<Vec<Block>, &'static str> {
    // PEM is ASCII, so dropping zero bytes is all it takes to read UTF-16.
    let text: String = file.iter().filter(|&&b| b != 0).map(|&b| char::from(b)).collect();
    let mut pieces = text.split(BEGIN);
    pieces.next();
    let blocks = pieces.map(block).collect();
    let last_line = text.rsplit(['\n', '\r']).next().unwrap_or_default();
    if !last_line.is_empty() && BEGIN.starts_with(last_line) {
        return Err(CUT_SHORT);
    }
    blocks
}

const CUT_SHORT: &str = "a PEM block is cut short";

fn block(text: &str) -> Result<Block, &'static str> {
    let (label, rest) = text.split_once(DASHES).ok_or(CUT_SHORT)?;
    let (body, _) = rest.split_once(&format!("{END}{label}{DASHES}")).ok_or(CUT_SHORT)?;
    let data: String = body
        .split(['\n', '\r'])
        .filter(|line| !line.contains(':'))
        .flat_map(str::split_whitespace)
        .collect();
    Ok(Block {
        label: label.to_owned(),
        encrypted: label.contains("ENCRYPTED") || body.contains("4,ENCRYPTED"),
        der: BASE64.decode(data).map_err(|_| "a PEM block is not valid base64")?,
    })
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    let mut text = format!("{BEGIN}{label}{DASHES}\n");
    for line in der.chunks(48) {
        BASE64.encode_string(line, &mut text);
        text.push('\n');
    }
    text.extend([END, label, DASHES, "\n"]);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn files_are_read_however_they_were_saved() {
        let clean = encode("A", &[1; 100]) + &encode("B", &[2; 10]);
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = ["\r\n", "\r", "\n\n", "\n    ", " "].map(|end| clean.replace('\n', end));
        let wrapped = format!("\u{feff}Bag Attributes: é\n{clean}the end");
        for file in texts.into_iter().chain([wrapped]).map(String::into_bytes).chain([utf16]) {
            let found: Vec<_> = blocks(&file).unwrap().into_iter().map(|b| b.der).collect();
            assert_eq!(found, [vec![1; 100], vec![2; 10]]);
        }
    }

    #[test]
    fn a_file_cut_inside_its_second_block_is_refused() {
        let first = encode("A", &[1; 100]);
        let file = first.clone() + &encode("B", &[2; 100]);
        for length in first.len() + 1..file.len() - 1 {
            assert!(blocks(&file.as_bytes()[..length]).is_err(), "cut at {length}");
        }
    }
}
