//! Approves, signs and cleans CertificateSigningRequests.
//!
//! ```text
//! CA files, Signers, Secrets ─► signers ─────────┐                 ┌─► controllers ─► client, audit
//! Nodes, Services ────────────► kubelet_serving ─┼─► Context::plan ┤
//! requests ───────────────────► csr, pod_request ┘                 └─► api
//! ```
//!
//! `remote_keys` has the CA keys that are held elsewhere, and `trust` publishes the Signers' CAs.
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
mod pod_request;
mod remote_keys;
mod signers;
mod trust;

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
use crate::remote_keys::RemoteKeys;
use crate::signers::FileCas;
pub use crate::signers::{DISTRUST_ANNOTATION, ROTATE_ANNOTATION};

/// The definition of the `Signer` resource.
pub fn signer_crd() -> CustomResourceDefinition {
    signers::Signer::crd()
}

/// Runs the service until `shutdown`.
pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    flags.check().map_err(Error::Flags)?;
    let remote_keys = RemoteKeys::open(&flags.remote_keys)?;
    let file_cas = FileCas::open(&flags, &remote_keys)?;
    let service = Service::bind("csr-signer", &flags.service, shutdown.clone()).await?;
    let controller = Controller::start(&service, &flags.controller)?.with_inventory();
    let context = Arc::new(Context::new(&flags, remote_keys, &controller, &service.metrics)?);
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
