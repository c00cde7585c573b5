//! Values read from files that are replaced while we run.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_BYTES: u64 = 1 << 20;
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Never quotes the file, which may hold a key or a token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError {
    path: PathBuf,
    problem: String,
}

/// A file's text, without the byte order mark that some editors add.
#[derive(PartialEq)]
pub struct TextFile {
    path: PathBuf,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut file = Self { path: path.into(), text: String::new() };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| file.error(error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(file.error("is larger than 1 MiB"));
        }
        file.text = decode(&bytes);
        Ok(file)
    }

    pub fn error(&self, problem: impl ToString) -> FileError {
        FileError { path: self.path.clone(), problem: problem.to_string() }
    }
}

/// Windows PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Anywhere, since files that each begin with one get concatenated.
    text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n")
}

type Parse<T> = Box<dyn Fn(&[TextFile]) -> Result<T, FileError> + Send + Sync>;

/// Compares the files' contents when it is used, at most once a second: a mounted Secret changes by
/// a symlink swap, which file events miss. A bad or half-written set keeps the last good value.
pub struct Reloading<T> {
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: T,
    seen: Result<Vec<TextFile>, FileError>,
    checked: Instant,
}

impl<T: Clone> Reloading<T> {
    /// `parse` gets the files in the order of `paths`.
    pub fn open(
        paths: Vec<PathBuf>,
        parse: impl Fn(&[TextFile]) -> Result<T, FileError> + Send + Sync + 'static,
    ) -> Result<Self, FileError> {
        let files = read_all(&paths)?;
        let state = State { value: parse(&files)?, seen: Ok(files), checked: Instant::now() };
        Ok(Self { paths, parse: Box::new(parse), state: Mutex::new(state) })
    }

    pub fn get(&self) -> T {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= CHECK_EVERY {
            state.checked = Instant::now();
            self.refresh(&mut state);
        }
        state.value.clone()
    }

    fn refresh(&self, state: &mut State<T>) {
        let files = read_all(&self.paths);
        if files == state.seen {
            return;
        }
        match files.as_deref().map_err(Clone::clone).and_then(&self.parse) {
            Ok(value) => {
                tracing::info!(files = ?self.paths, "reloaded");
                state.value = value;
            }
            Err(error) => tracing::warn!(%error, "cannot reload; keeping what was loaded before"),
        }
        state.seen = files;
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<TextFile>, FileError> {
    paths.iter().map(|path| TextFile::read(path)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let saved: [&[u8]; 5] =
            [b"a\nb", b"\xef\xbb\xbfa\r\nb", b"a\rb", b"\xff\xfea\0\n\0b\0", b"\xfe\xff\0a\0\n\0b"];
        assert_eq!(saved.map(decode), ["a\nb"; 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_bad_or_missing_file_keeps_the_last_good_value() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("number");
        fs::write(&path, "1").unwrap();
        let parse =
            |files: &[TextFile]| files[0].text.parse::<u8>().map_err(|error| files[0].error(error));
        let number = Reloading::open(vec![path.clone()], parse).unwrap();

        let oversized = "0".repeat(MAX_BYTES as usize) + "9";
        for (text, expected) in [
            (Some("2"), 2),
            (Some("x"), 2),
            (None, 2),
            (Some(&oversized), 2),
            (Some(&oversized[1..]), 9),
        ] {
            text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
            tokio::time::advance(CHECK_EVERY).await;
            assert_eq!(number.get(), expected);
        }
    }
}
