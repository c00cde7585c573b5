//! Text and PEM as people save them, free of I/O. Every file that purser reads as text comes
//! through here, so all of them forgive the same things.

pub mod pem;

/// The text of a file in UTF-8 or UTF-16, with `\n` for each line end and no byte order marks.
///
/// Bytes that are not text are replaced, since nothing that purser reads needs more than ASCII and
/// a comment in Latin-1 is harmless.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    // Windows PowerShell's `>` writes UTF-16.
    let mut text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // A mark may be anywhere, since files that each begin with one get concatenated.
    for (saved, meant) in [("\u{feff}", ""), ("\r\n", "\n"), ("\r", "\n")] {
        if text.contains(saved) {
            text = text.replace(saved, meant);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let saved: [&[u8]; 7] = [
            b"a\nb",
            b"\xef\xbb\xbfa\r\nb",
            b"\xef\xbb\xbfa\n\xef\xbb\xbfb",
            b"a\rb",
            b"\xff\xfea\0\r\0\n\0b\0",
            b"\xff\xfea\0\n\0b\0\n",
            b"\xfe\xff\0a\0\n\0b",
        ];
        assert_eq!(saved.map(decode), ["a\nb"; 7]);
    }
}
