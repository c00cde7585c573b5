//! Approves, signs and cleans CertificateSigningRequests.
//!
//! ```text
//! CA files, Signers, Secrets ─► signers ─────────┐                 ┌─► controllers ─► client, audit
//! Nodes, Services ────────────► kubelet_serving ─┼─► Context::plan ┤
//! requests ───────────────────► csr ─────────────┘                 └─► api
//! ```
//!
//! Every replica runs the informers and answers gRPC; only the leader runs the controllers. The
//! rules and the planner are in [`purser_certs_core`].

mod api;
mod audit;
mod client;
mod context;
mod controllers;
mod csr;
mod error;
mod flags;
mod kubelet_serving;
mod signers;

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use purser_controller::Controller;
use purser_proto::certs::v1::certs_service_server::CertsServiceServer;
use purser_service::{Service, Shutdown};
pub use purser_transport::FileError;

pub use self::error::Error;
use crate::context::Context;
use crate::controllers::Controllers;
pub use crate::flags::Flags;
use crate::signers::FileCas;

/// The definition of the `Signer` resource.
pub fn signer_crd() -> CustomResourceDefinition {
    signers::Signer::crd()
}

/// Runs the service until `shutdown`.
pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    flags.check().map_err(Error::Flags)?;
    let file_cas = FileCas::open(&flags)?;
    let service = Service::bind("csr-signer", &flags.service, shutdown.clone()).await?;
    let controller = Controller::start(&service, &flags.controller)?.with_inventory();
    let context = Arc::new(Context::new(&flags, &controller, &service.metrics)?);
    let controllers = Controllers::new(&context, &controller, &service.metrics)?;
    let synced = service.readiness.check("requests");
    let api = api::CertsApi::new(context.clone(), controller.elector.subscribe());
    let serve = service.with_grpc(CertsServiceServer::new(api)).serve();

    let working = async {
        tokio::select! {
            () = controller.elector.lead(|| controllers.lead(&shutdown)) => Ok(()),
            never = controllers.watch(file_cas, synced) => match never {},
        }
    };
    let outcome = tokio::try_join!(serve, working);
    controller.finish().await;
    Ok(outcome.map(drop)?)
}
