//! CAs and certificates in files, reloaded by comparing contents.
//!
//! A mounted Secret changes by a symlink swap, which file notifications miss.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use purser_certs_core::{Authority, AuthorityError, Certificate};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A file that cannot be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: String,
}

impl FileError {
    fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// What can be made from the contents of some files.
pub(crate) trait Load: Sized {
    fn load(paths: &[PathBuf], contents: &[Vec<u8>]) -> Result<Self, FileError>;
}

/// From a certificate file and a key file.
impl Load for Authority {
    fn load(paths: &[PathBuf], contents: &[Vec<u8>]) -> Result<Self, FileError> {
        Self::from_pem(&contents[0], &contents[1]).map_err(|error| match error {
            AuthorityError::Key(_) => FileError::new(&paths[1], error),
            AuthorityError::Mismatch => {
                FileError::new(&paths[0], format!("{error} in {}", paths[1].display()))
            }
            _ => FileError::new(&paths[0], error),
        })
    }
}

/// From any number of bundles.
impl Load for Vec<Certificate> {
    fn load(paths: &[PathBuf], contents: &[Vec<u8>]) -> Result<Self, FileError> {
        let mut all = Vec::new();
        for (path, pem) in paths.iter().zip(contents) {
            all.extend(Certificate::from_pem(pem).map_err(|error| FileError::new(path, error))?);
        }
        Ok(all)
    }
}

/// The last good value of some files.
pub(crate) struct Reloading<T> {
    paths: Vec<PathBuf>,
    seen: Arc<Result<Vec<Vec<u8>>, FileError>>,
    pub(crate) value: Arc<T>,
    /// Why the files as they are now are not in use.
    pub(crate) problem: Option<FileError>,
}

impl<T> Clone for Reloading<T> {
    fn clone(&self) -> Self {
        let Self { paths, seen, value, problem } = self;
        Self {
            paths: paths.clone(),
            seen: seen.clone(),
            value: value.clone(),
            problem: problem.clone(),
        }
    }
}

impl<T: Load> Reloading<T> {
    pub(crate) fn open(paths: Vec<PathBuf>) -> Result<Self, FileError> {
        let contents = read_all(&paths)?;
        let value = Arc::new(T::load(&paths, &contents)?);
        Ok(Self { paths, seen: Arc::new(Ok(contents)), value, problem: None })
    }

    /// Reads the files again. Blocks.
    pub(crate) fn reload(&mut self) {
        let found = read_all(&self.paths);
        if found == *self.seen {
            return;
        }
        let loaded = found.as_ref().map_err(Clone::clone).and_then(|now| T::load(&self.paths, now));
        self.seen = Arc::new(found);
        match loaded {
            Ok(value) => {
                tracing::info!(file = %self.paths[0].display(), "reloaded");
                (self.value, self.problem) = (Arc::new(value), None);
            }
            Err(error) => {
                tracing::warn!(%error, "keeping the last good contents");
                self.problem = Some(error);
            }
        }
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>, FileError> {
    paths.iter().map(|path| read(path).map_err(|error| FileError::new(path, error))).collect()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("the file is larger than 1 MiB"));
    }
    Ok(contents)
}
