//! `purser stats export` and `import`. The aggregator writes and checks the file; these carry it.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use futures::stream;
use purser_proto::stats::v1::backup_service_client::BackupServiceClient;
use purser_proto::stats::v1::{ExportStoreRequest, ImportStoreRequest};
use purser_service::process::note;
use tempfile::NamedTempFile;
use tonic::Code;

use crate::remote::Remote;

const CHUNK_BYTES: usize = 256 << 10;
const MAX_BYTES: u64 = 1 << 30;

pub(super) async fn export(remote: &Remote, file: &Path) -> anyhow::Result<()> {
    if file == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "a backup is binary: give a file, or a pipe");
        return download(remote, &mut io::stdout()).await;
    }
    // An earlier backup of this name stays until the new one is whole.
    let cannot = || format!("cannot write {}", file.display());
    let mut draft = NamedTempFile::new_in(file.with_file_name(".")).with_context(cannot)?;
    download(remote, &mut draft).await?;
    draft.as_file().sync_all().with_context(cannot)?;
    draft.persist(file).with_context(cannot)?;
    Ok(())
}

pub(super) async fn import(remote: &Remote, file: &Path, replace: bool) -> anyhow::Result<()> {
    let bytes = crate::input::read(file, MAX_BYTES, "a backup holds at most 1 GiB")
        .with_context(|| format!("cannot read {}", file.display()))?;
    let (total, mut progress) = (bytes.len(), Progress::new("Sending"));
    let chunks = (0..total).step_by(CHUNK_BYTES).map(move |start| {
        let end = total.min(start + CHUNK_BYTES);
        progress.show(end as u64, total as u64);
        ImportStoreRequest { chunk: bytes[start..end].into(), replace }
    });
    let mut client = BackupServiceClient::new(remote.channel());
    let mut answers = remote.call(client.import_store(stream::iter(chunks))).await?;
    let policies = match answers.message().await {
        Ok(answer) => answer.context("the aggregator did not say that it was done")?.policies,
        Err(status) if status.code() == Code::FailedPrecondition => {
            bail!("{}: add --replace", status.message())
        }
        Err(status) => return Err(remote.explain(&status)),
    };
    note(format_args!("Imported {policies} policies."));
    Ok(())
}

async fn download(remote: &Remote, output: &mut impl Write) -> anyhow::Result<()> {
    let mut client = BackupServiceClient::new(remote.channel());
    let mut chunks = remote.call(client.export_store(ExportStoreRequest {})).await?;
    let explain = |status| remote.explain(&status);
    let (mut progress, mut written) = (Progress::new("Receiving"), 0);
    while let Some(part) = chunks.message().await.map_err(explain)? {
        output.write_all(&part.chunk).context("cannot write the backup")?;
        written += part.chunk.len() as u64;
        progress.show(written, part.total_bytes);
        if written == part.total_bytes {
            output.flush().context("cannot write the backup")?;
            note(format_args!("Exported {} policies.", part.policies));
            return Ok(());
        }
    }
    bail!("the backup ended after {written} bytes")
}

/// On standard error: one line that is redrawn on a terminal, and otherwise a line for each tenth.
struct Progress {
    verb: &'static str,
    tenths: u64,
}

impl Progress {
    fn new(verb: &'static str) -> Self {
        Self { verb, tenths: 0 }
    }

    fn show(&mut self, done: u64, total: u64) {
        let percent = 100 * done / total.max(1);
        let line = format!("{}: {percent}% of {} KiB", self.verb, total.div_ceil(1024));
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{line}{}", if done == total { "\n" } else { "" });
        } else if std::mem::replace(&mut self.tenths, percent / 10) < percent / 10 {
            note(line);
        }
    }
}
