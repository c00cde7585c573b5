//! Values read from files that are replaced while we run.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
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

/// A file's text, however it was saved.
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
        file.text = purser_text_core::decode(&bytes);
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Text from elsewhere than a file; errors name `origin`.
    pub fn from_text(origin: &str, text: String) -> Self {
        Self { path: origin.into(), text }
    }

    pub fn error(&self, problem: impl ToString) -> FileError {
        FileError { path: self.path.clone(), problem: problem.to_string() }
    }
}

type Parse<T> = Arc<dyn Fn(&[TextFile]) -> Result<T, FileError> + Send + Sync>;

/// The last good value of some files. A bad or half-written set does not replace it.
#[derive(Clone)]
pub struct LastGood<T> {
    pub value: T,
    /// Why the files as they are now are not in use.
    pub problem: Option<FileError>,
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    seen: Arc<Result<Vec<TextFile>, FileError>>,
}

impl<T> LastGood<T> {
    /// `parse` gets the files in the order of `paths`.
    pub fn open(
        paths: Vec<PathBuf>,
        parse: impl Fn(&[TextFile]) -> Result<T, FileError> + Send + Sync + 'static,
    ) -> Result<Self, FileError> {
        let files = read_all(&paths)?;
        let value = parse(&files)?;
        Ok(Self { value, problem: None, paths, parse: Arc::new(parse), seen: Ok(files).into() })
    }

    /// Compares the files' contents: a mounted Secret changes by a symlink swap, which file events
    /// miss. Blocks.
    pub fn reload(&mut self) {
        let files = read_all(&self.paths);
        if files == *self.seen {
            return;
        }
        match files.as_deref().map_err(Clone::clone).and_then(&*self.parse) {
            Ok(value) => {
                tracing::info!(files = ?self.paths, "reloaded");
                (self.value, self.problem) = (value, None);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot reload; keeping what was loaded before");
                self.problem = Some(error);
            }
        }
        self.seen = files.into();
    }
}

/// A [`LastGood`] that reloads when it is used, at most once a second.
pub struct Reloading<T>(Mutex<(LastGood<T>, Instant)>);

impl<T: Clone> Reloading<T> {
    pub fn open(
        paths: Vec<PathBuf>,
        parse: impl Fn(&[TextFile]) -> Result<T, FileError> + Send + Sync + 'static,
    ) -> Result<Self, FileError> {
        Ok(Self(Mutex::new((LastGood::open(paths, parse)?, Instant::now()))))
    }

    pub fn get(&self) -> T {
        let (files, checked) = &mut *self.0.lock();
        if checked.elapsed() >= CHECK_EVERY {
            *checked = Instant::now();
            files.reload();
        }
        files.value.clone()
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<TextFile>, FileError> {
    paths.iter().map(|path| TextFile::read(path)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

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
