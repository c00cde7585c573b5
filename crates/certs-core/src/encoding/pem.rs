//! The PEM files of a CA. A certificate request has a stricter reader.

use pem::{EncodeConfig, LineEnding, Pem};

const CUT_SHORT: &str = "a PEM block is cut short or is not valid base64";

/// Every block of a file. An error never quotes the file, which may hold a key.
pub(crate) fn blocks(text: &str) -> Result<Vec<Pem>, &'static str> {
    // The library takes all before a blank line for headers.
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let blocks = pem::parse_many(lines.join("\n")).map_err(|_| CUT_SHORT)?;
    // The library skips a last block that has no end, as when the file is still being written.
    let is_whole = blocks.len() == text.matches("-----BEGIN").count();
    is_whole.then_some(blocks).ok_or(CUT_SHORT)
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_blank_lines_and_surrounding_text_do_not_matter() {
        let clean = encode("A", &[1; 100]) + &encode("B", &[2; 10]);
        let texts = ["\r\n", "\r", "\n\n", "\n    ", " "].map(|end| clean.replace('\n', end));
        let joined = clean.replace("-----BEGIN", "\u{feff}-----BEGIN");
        for text in texts.into_iter().chain([joined, format!("Bag Attributes: é\n{clean}end")]) {
            let found: Vec<_> =
                blocks(&text).unwrap().into_iter().map(Pem::into_contents).collect();
            assert_eq!(found, [vec![1; 100], vec![2; 10]]);
        }
    }

    #[test]
    fn a_file_cut_inside_its_second_block_is_refused() {
        let first = encode("A", &[1; 100]);
        let file = first.clone() + &encode("B", &[2; 100]);
        for length in first.len() + "-----BEGIN".len()..file.len() - 1 {
            assert!(blocks(&file[..length]).is_err(), "cut at {length}");
        }
    }
}
