//! PEM, read in two ways: strictly for requests, and forgivingly for an operator's files.

mod request;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

pub use self::request::first_request;

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub struct Block {
    pub label: String,
    pub encrypted: bool,
    pub der: Vec<u8>,
}

impl Block {
    pub fn is_certificate(&self) -> bool {
        self.label == "CERTIFICATE"
    }

    /// In PKCS#1, SEC1 or PKCS#8.
    pub fn is_private_key(&self) -> bool {
        self.label.ends_with("PRIVATE KEY")
    }
}

/// Decodes every block of a file, whatever text, line ends or indentation surround them.
///
/// A block that is cut short is an error, since the file is probably still being written.
pub fn blocks(file: &[u8]) -> Result<Vec<Block>, &'static str> {
    // PowerShell's `>>` appends UTF-16 with no mark, which is ASCII once its zeros are gone.
    let text = crate::decode(file).replace('\0', "");
    let mut pieces = text.split(BEGIN);
    pieces.next();
    let blocks = pieces.map(block).collect();
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    if !last_line.is_empty() && BEGIN.starts_with(last_line) {
        return Err(CUT_SHORT);
    }
    blocks
}

const CUT_SHORT: &str = "a PEM block is cut short";

fn block(text: &str) -> Result<Block, &'static str> {
    let (label, rest) = text.split_once(DASHES).ok_or(CUT_SHORT)?;
    let (body, _) = rest.split_once(&format!("{END}{label}{DASHES}")).ok_or(CUT_SHORT)?;
    let data: String =
        body.lines().filter(|line| !line.contains(':')).flat_map(str::split_whitespace).collect();
    Ok(Block {
        label: label.to_owned(),
        encrypted: label.contains("ENCRYPTED") || body.contains("4,ENCRYPTED"),
        der: BASE64.decode(data).map_err(|_| "a PEM block is not valid base64")?,
    })
}

pub fn encode(label: &str, der: &[u8]) -> String {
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

    #[test]
    fn files_are_read_however_they_were_saved() {
        let clean = encode("A", &[1; 100]) + &encode("B", &[2; 10]);
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = ["\r\n", "\r", "\n\n", "\n    ", " "].map(|end| clean.replace('\n', end));
        let wrapped = format!("\u{feff}Bag Attributes: é\n{clean}the end");
        let second = encode("B", &[2; 10]);
        let second = second.encode_utf16().flat_map(u16::to_le_bytes);
        let appended = encode("A", &[1; 100]).bytes().chain(second).collect();
        let texts = texts.into_iter().chain([wrapped]).map(String::into_bytes);
        for file in texts.chain([utf16, appended]) {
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
