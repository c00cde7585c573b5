//! Text and PEM read the same however they were saved, and the two PEM readers agree.

#![no_main]

use purser_text_core::{decode, pem};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let text = decode(file);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(decode(windows.as_bytes()), text);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(decode(&windows.encode_utf16().flat_map(unit).collect::<Vec<_>>()), text);
    }

    let encoded = pem::encode("CERTIFICATE REQUEST", file);
    assert_eq!(pem::first_request(encoded.as_bytes()).unwrap(), file);
    assert_eq!(blocks(encoded.as_bytes()), Some(vec![file.into()]));

    let Some(found) = blocks(file) else { return };
    let spaced = format!("notes\n\n{}\n", text.replace('\n', "\n\n  "));
    assert_eq!(blocks(spaced.as_bytes()).as_ref(), Some(&found));
    // They may differ on what is no plain text, where the strict one follows the API server.
    if let Ok(request) = pem::first_request(file)
        && text.as_bytes() == file
        && !file.contains(&0)
    {
        assert_eq!(request, found[0]);
    }
});

fn blocks(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    Some(pem::blocks(file).ok()?.into_iter().map(|block| block.der).collect())
}
