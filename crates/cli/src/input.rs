//! Reads what a user names as a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::ensure;

/// `-` is standard input. More than `max_bytes` is the error `too_large`.
pub fn read(file: &Path, max_bytes: u64, too_large: &'static str) -> anyhow::Result<Vec<u8>> {
    let input: Box<dyn Read> = if file == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let opened = File::open(file)?;
        ensure!(opened.metadata()?.len() <= max_bytes, too_large);
        Box::new(opened)
    };
    let mut bytes = Vec::new();
    input.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, too_large);
    Ok(bytes)
}
