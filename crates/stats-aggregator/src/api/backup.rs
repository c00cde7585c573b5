//! `purser.stats.v1.BackupService`.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use purser_proto::stats::v1::backup_service_server::BackupService;
use purser_proto::stats::v1::{
    ExportStoreRequest, ExportStoreResponse, ImportStoreRequest, ImportStoreResponse,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use super::error::ApiError;
use super::stall::{PATIENCE, unless_stalled};
use crate::store::{Backup, MAX_BACKUP_BYTES, Store, StoreError};

const CHUNK_BYTES: usize = 256 << 10;

pub(crate) struct BackupApi {
    store: Store,
    /// One at a time, since each is held in memory.
    turn: Arc<Semaphore>,
}

impl BackupApi {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, turn: Arc::new(Semaphore::new(1)) }
    }

    fn take_turn(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        self.turn.clone().try_acquire_owned().map_err(|_| ApiError::BackupRunning)
    }
}

/// Export and import answer with a stream, which the deadline of a call does not cut short.
#[tonic::async_trait]
impl BackupService for BackupApi {
    type ExportStoreStream = BoxStream<'static, Result<ExportStoreResponse, Status>>;
    type ImportStoreStream = BoxStream<'static, Result<ImportStoreResponse, Status>>;

    async fn export_store(
        &self,
        _: Request<ExportStoreRequest>,
    ) -> Result<Response<Self::ExportStoreStream>, Status> {
        let (turn, store) = (self.take_turn()?, self.store.clone());
        let exported = stream::once(async move {
            match store.export().await {
                Ok(backup) => stream::iter(chunks(backup, turn).map(Ok)).boxed(),
                Err(error) => stream::iter([Err(ApiError::from(error).into())]).boxed(),
            }
        });
        Ok(Response::new(unless_stalled(exported.flatten().boxed())))
    }

    async fn import_store(
        &self,
        request: Request<Streaming<ImportStoreRequest>>,
    ) -> Result<Response<Self::ImportStoreStream>, Status> {
        let (turn, store) = (self.take_turn()?, self.store.clone());
        let imported = stream::once(async move {
            let _turn = turn;
            let (file, replace) = receive(request.into_inner()).await?;
            let policies = store.import(file, replace).await.map_err(ApiError::from)?;
            tracing::info!(policies, replace, "imported a backup");
            Ok(ImportStoreResponse { policies: policies as u32 })
        });
        Ok(Response::new(imported.boxed()))
    }
}

fn chunks(backup: Backup, turn: OwnedSemaphorePermit) -> impl Iterator<Item = ExportStoreResponse> {
    let Backup { file, policies } = backup;
    (0..file.len()).step_by(CHUNK_BYTES).map(move |start| {
        let _ = &turn;
        ExportStoreResponse {
            chunk: file[start..file.len().min(start + CHUNK_BYTES)].into(),
            total_bytes: file.len() as u64,
            policies: policies as u32,
        }
    })
}

async fn receive(mut requests: Streaming<ImportStoreRequest>) -> Result<(Vec<u8>, bool), Status> {
    let (mut file, mut replace) = (Vec::new(), None);
    while let Some(request) =
        timeout(PATIENCE, requests.message()).await.map_err(|_| ApiError::Stalled)??
    {
        if file.len() + request.chunk.len() > MAX_BACKUP_BYTES {
            return Err(ApiError::from(StoreError::BackupTooLarge).into());
        }
        replace.get_or_insert(request.replace);
        file.extend(request.chunk);
    }
    Ok((file, replace.unwrap_or_default()))
}
