//! Approves, signs and cleans CertificateSigningRequests.
//!
//! ```text
//! CA files, Signers, Secrets ─► signers ─┐
//! Nodes, Services ────────────► serving ─┼─► plan ─┬─► work ─► API server, ledger
//! requests ───────────────────► csr ─────┘         └─► grpc
//! ```
//!
//! Every replica keeps the caches and answers gRPC; only the leader works. One [`plan`] serves both
//! acting and explaining, so the two cannot disagree.

mod api;
mod csr;
mod flags;
mod grpc;
mod ledger;
mod metadata;
mod plan;
mod serving;
mod signers;
mod work;
mod world;

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use purser_controller::Controller;
use purser_proto::certs::v1::certs_service_server::CertsServiceServer;
use purser_service::{Service, Shutdown};
pub use purser_transport::FileError;

pub use crate::flags::Flags;
use crate::signers::Keyring;
use crate::work::Worker;
use crate::world::World;

/// Why the service could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Flags(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error(transparent)]
    Controller(#[from] purser_controller::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
}

/// The definition of the `Signer` resource.
pub fn signer_crd() -> CustomResourceDefinition {
    signers::Signer::crd()
}

/// Runs the service until `shutdown`.
pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    flags.check().map_err(Error::Flags)?;
    let keyring = Keyring::open(&flags)?;
    let service = Service::bind("csr-signer", &flags.service, shutdown.clone()).await?;
    let controller = Controller::start(&service, &flags.controller)?;
    let world = Arc::new(World::new(&flags, &controller, &service.metrics)?);
    let worker = Worker::new(&world, &controller, &service.metrics)?;
    let synced = service.readiness.check("requests");
    let api = grpc::Certs::new(world.clone(), controller.elector.subscribe());
    let serve = service.with_grpc(CertsServiceServer::new(api)).serve();

    let working = async {
        tokio::select! {
            () = controller.elector.lead(|| worker.lead(&shutdown)) => Ok(()),
            never = worker.follow(keyring, synced) => match never {},
        }
    };
    let outcome = tokio::try_join!(serve, working);
    controller.finish().await;
    Ok(outcome.map(drop)?)
}
