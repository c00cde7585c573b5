//! Values read from files that are replaced while we run.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

const MAX_BYTES: u64 = 1 << 20;
const CHECK_EVERY: Duration = Duration::from_millis(500);

/// Never quotes the file, which may hold a key or a token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError {
    path: PathBuf,
    problem: String,
}

/// The text of a file, with the name by which errors call it.
#[derive(PartialEq)]
pub struct TextFile {
    path: PathBuf,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let file = Self::from_text(path, String::new());
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| file.error(error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(file.error("is larger than 1 MiB"));
        }
        Self::decode(path, &bytes)
    }

    /// Reads UTF-8, or what a byte order mark announces. Errors name `origin`.
    pub fn decode(origin: impl AsRef<Path>, bytes: &[u8]) -> Result<Self, FileError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let file = Self::from_text(origin, text.into_owned());
        if is_malformed { Err(file.error("is not text; save it as UTF-8")) } else { Ok(file) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Text from elsewhere than a file; errors name `origin`.
    pub fn from_text(origin: impl AsRef<Path>, text: String) -> Self {
        Self { path: origin.as_ref().into(), text }
    }

    pub fn error(&self, problem: impl ToString) -> FileError {
        FileError { path: self.path.clone(), problem: problem.to_string() }
    }
}

/// The last good value of some files. A bad or half-written set does not replace it.
///
/// A thread of its own reads the files, so a mount that hangs holds up nobody. It compares their
/// contents, since a mounted Secret changes by a symlink swap, which file events miss.
pub struct Reloading<T>(Arc<Mutex<(T, Option<FileError>)>>);

impl<T: Clone + Send + 'static> Reloading<T> {
    /// `parse` gets the files in the order of `paths`. The first read blocks.
    pub fn open(
        paths: Vec<PathBuf>,
        parse: impl Fn(&[TextFile]) -> Result<T, FileError> + Send + 'static,
    ) -> Result<Self, FileError> {
        let files = read_all(&paths)?;
        let shared = Arc::new(Mutex::new((parse(&files)?, None)));
        let Some(path) = paths.first().cloned() else { return Ok(Self(shared)) };
        let (weak, mut seen) = (Arc::downgrade(&shared), Ok(files));
        let reload = move || loop {
            thread::sleep(CHECK_EVERY);
            let Some(shared) = weak.upgrade() else { return };
            let files = read_all(&paths);
            if files == seen {
                continue;
            }
            match files.as_deref().map_err(Clone::clone).and_then(&parse) {
                Ok(value) => {
                    *shared.lock() = (value, None);
                    tracing::info!(files = ?paths, "reloaded");
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot reload; keeping what was loaded before");
                    shared.lock().1 = Some(error);
                }
            }
            seen = files;
        };
        let started = thread::Builder::new().name("reload".into()).spawn(reload);
        started
            .map(|_| Self(shared))
            .map_err(|error| FileError { path, problem: error.to_string() })
    }

    pub fn get(&self) -> T {
        self.0.lock().0.clone()
    }

    /// Why the files as they are now are not in use.
    pub fn problem(&self) -> Option<FileError> {
        self.0.lock().1.clone()
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<TextFile>, FileError> {
    paths.iter().map(|path| TextFile::read(path)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    fn number_in(path: &Path) -> Reloading<u8> {
        fs::write(path, "1").unwrap();
        let parse =
            |files: &[TextFile]| files[0].text.parse().map_err(|error| files[0].error(error));
        Reloading::open(vec![path.into()], parse).unwrap()
    }

    fn await_state(number: &Reloading<u8>, value: u8, problem: &str) {
        let state = || (number.get(), number.problem().map(|it| it.problem).unwrap_or_default());
        let is_reached = |_| {
            thread::sleep(Duration::from_millis(50));
            matches!(state(), (found, why) if found == value && why.starts_with(problem))
        };
        assert!((0..1000).any(is_reached), "{:?}", state());
    }

    #[test]
    fn a_byte_order_mark_is_read_and_other_bytes_are_an_error() {
        let read = |bytes: &[u8]| TextFile::decode("a.txt", bytes).map(|file| file.text);
        for saved in [&b"ab"[..], b"\xef\xbb\xbfab", b"\xff\xfea\0b\0", b"\xfe\xff\0a\0b"] {
            assert_eq!(read(saved).unwrap(), "ab");
        }
        for saved in [&b"caf\xe9"[..], b"\xff\xfea\0b"] {
            assert_eq!(
                read(saved).unwrap_err().to_string(),
                "a.txt: is not text; save it as UTF-8"
            );
        }
    }

    #[test]
    fn a_bad_or_missing_file_keeps_the_last_good_value() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("number");
        let (number, oversized) = (number_in(&path), "0".repeat(MAX_BYTES as usize) + "9");
        for (text, expected, problem) in [
            (Some("2"), 2, ""),
            (Some("x"), 2, "invalid digit"),
            (None, 2, "No such file"),
            (Some(&oversized), 2, "is larger than 1 MiB"),
            (Some(&oversized[1..]), 9, ""),
        ] {
            // By a rename, so that no half of a file is read.
            let replace = |text| {
                fs::write(path.with_extension("new"), text)
                    .and(fs::rename(path.with_extension("new"), &path))
            };
            text.map_or_else(|| fs::remove_file(&path), replace).unwrap();
            await_state(&number, expected, problem);
        }
    }

    #[test]
    fn a_file_that_hangs_holds_up_no_caller() {
        let folder = tempfile::TempDir::new().unwrap();
        let (path, pipe) = (folder.path().join("number"), folder.path().join("pipe"));
        let number = number_in(&path);
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        fs::rename(pipe, &path).unwrap();
        // This returns once the reload has the pipe open, and it then hangs until we close it.
        let _writer = File::options().write(true).open(&path).unwrap();
        assert_eq!(number.get(), 1);
    }
}
