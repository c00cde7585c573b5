//! Follows an audit log through rotation and restarts.
//!
//! A file is known by its first line, and the store remembers how far each has been read. So it does
//! not matter whether rotation renames or copies a file, nor whether we were running when it did.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use purser_stats_core::history::Watermark;
use purser_stats_core::violations::{AuditBatch, AuditReader};
use tokio::task::spawn_blocking;
use tower::BoxError;

use super::AuditSink;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Well within the time that a file's watermark is kept, or an old file would be read twice.
const MAX_AGE: Duration = Duration::from_hours(6 * 24);
/// A last line with no line end is whole once the file has been left alone for this long.
const SETTLED_AFTER: Duration = Duration::from_secs(2);
const BEGINNING_BYTES: u64 = 4096;
const MAX_LINE_BYTES: u64 = 16 << 20;
/// One commit takes this much of a file, or this many violations.
const BYTES_AT_ONCE: u64 = 64 << 20;
const VIOLATIONS_AT_ONCE: usize = 2000;
const COMPRESSED: [&str; 4] = ["gz", "xz", "bz2", "zst"];

struct Follower<'a> {
    sink: &'a AuditSink,
    path: PathBuf,
    /// Kept open, since rotation may compress and delete it before its end has been read.
    current: Option<Arc<File>>,
    /// The stored watermarks of the files that the last poll saw.
    levels: HashMap<i64, u64>,
}

/// A file as it was when a poll opened it.
#[derive(Clone)]
struct Log {
    file: Arc<File>,
    start: Watermark,
    length: u64,
    modified: SystemTime,
}

impl AuditSink {
    pub(crate) async fn follow(&self, path: Option<PathBuf>) -> Infallible {
        let Some(path) = path else { return std::future::pending().await };
        let mut follower = Follower { sink: self, path, current: None, levels: HashMap::new() };
        let mut recorded: Option<(Option<String>, Instant)> = None;
        loop {
            let problem =
                follower.poll().await.err().map(|it| format!("{}: {it}", follower.path.display()));
            let is_new = recorded.as_ref().is_none_or(|it| it.0 != problem);
            if is_new || recorded.as_ref().is_some_and(|it| it.1.elapsed() > self.source.term() / 4)
            {
                problem
                    .iter()
                    .filter(|_| is_new)
                    .for_each(|error| tracing::warn!(error, "cannot read the audit log"));
                self.source.record_status(problem.clone()).await;
                recorded = Some((problem, Instant::now()));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl Follower<'_> {
    async fn poll(&mut self) -> Result<(), BoxError> {
        let (path, previous) = (self.path.clone(), self.current.clone());
        let (logs, current) = spawn_blocking(move || open_all(&path, previous)).await??;
        let mut levels = HashMap::new();
        for log in logs {
            let mut level = match levels.get(&log.start.id).or(self.levels.get(&log.start.id)) {
                Some(level) => *level,
                None => self.sink.source.store().level(log.start).await?,
            };
            while level < log.length {
                let (reader, some) = (self.sink.reader(), log.clone());
                let (batch, reached) = spawn_blocking(move || some.read(level, reader)).await??;
                if reached == level {
                    break;
                }
                self.sink.commit(batch, Some(log.start.at(reached))).await?;
                level = reached;
            }
            levels.insert(log.start.id, level);
        }
        self.levels = levels;
        self.current = Some(current?);
        Ok(())
    }
}

/// The logs, oldest first, and the file at `path` itself.
fn open_all(
    path: &Path,
    previous: Option<Arc<File>>,
) -> io::Result<(Vec<Log>, io::Result<Arc<File>>)> {
    let current = File::open(path).map(Arc::new);
    let folder = fs::read_dir(path.with_file_name("."))?.flatten().map(|entry| entry.path());
    // One that is gone already was compressed, or is too old.
    let rotated =
        folder.filter(|it| is_rotated(path, it)).filter_map(|it| File::open(it).ok().map(Arc::new));
    let mut logs = Vec::new();
    for file in previous.into_iter().chain(rotated).chain(current.as_ref().ok().cloned()) {
        logs.extend(Log::of(file)?.filter(|it| it.age() < MAX_AGE));
    }
    logs.sort_by_key(|it| it.modified);
    Ok((logs, current))
}

/// For `audit.log`, the API server's `audit-TIME.log`, and logrotate's `audit.log.1` and `audit.log-DATE`.
fn is_rotated(path: &Path, other: &Path) -> bool {
    let [name, stem, other_name] = [path.file_name(), path.file_stem(), other.file_name()]
        .map(|it| it.unwrap_or_default().to_string_lossy());
    let is_numbered = |base: &str| {
        let rest = other_name.strip_prefix(base).and_then(|it| it.strip_prefix(['.', '-']));
        rest.is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()))
    };
    let is_compressed =
        other.extension().is_some_and(|it| COMPRESSED.iter().any(|ending| it == *ending));
    (is_numbered(&name) || is_numbered(&stem)) && !is_compressed
}

impl Log {
    /// `None` until its first line is there.
    fn of(file: Arc<File>) -> io::Result<Option<Self>> {
        let (metadata, mut bytes) = (file.metadata()?, Vec::new());
        (&*file).rewind()?;
        (&*file).take(BEGINNING_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let first = text
            .trim_start_matches(['\u{feff}', '\r', '\n', ' '])
            .split_inclusive('\n')
            .next()
            .unwrap_or_default();
        let log = Self {
            file,
            start: Watermark::of_file(first.trim_end()),
            length: metadata.len(),
            modified: metadata.modified()?,
        };
        let is_whole = first.ends_with('\n')
            || bytes.len() as u64 == BEGINNING_BYTES
            || log.age() > SETTLED_AFTER;
        Ok(is_whole.then_some(log))
    }

    fn age(&self) -> Duration {
        self.modified.elapsed().unwrap_or_default()
    }

    /// Reads whole lines from an offset, and returns the offset after them.
    fn read(&self, from: u64, mut reader: AuditReader) -> io::Result<(AuditBatch, u64)> {
        (&*self.file).seek(SeekFrom::Start(from))?;
        let mut input = BufReader::with_capacity(256 << 10, (&*self.file).take(self.length - from));
        let (mut reached, mut line) = (from, Vec::new());
        while reached - from < BYTES_AT_ONCE && reader.violations() < VIOLATIONS_AT_ONCE {
            line.clear();
            let mut length =
                input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            if line.ends_with(b"\n")
                || self.age() > SETTLED_AFTER && line.trim_ascii_end().ends_with(b"}")
            {
                reader.read_line(&encoding_rs::UTF_8.decode_without_bom_handling(&line).0);
            } else if length == MAX_LINE_BYTES {
                length += input.skip_until(b'\n')? as u64;
                reader.refuse("a line is longer than 16 MiB");
            } else {
                break;
            }
            reached += length;
        }
        Ok((reader.finish(), reached))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_files_are_told_from_other_logs() {
        let is_ours =
            |name: &str| is_rotated(Path::new("/log/audit.log"), &Path::new("/log").join(name));
        assert!(
            ["audit-2026-01-02T03-04-05.678.log", "audit.log.1", "audit.log-20260102"]
                .into_iter()
                .all(is_ours)
        );
        assert!(
            !["audit.log", "audit-policy.yaml", "audit.log.2.gz", "auditd.1"]
                .into_iter()
                .any(is_ours)
        );
    }
}
