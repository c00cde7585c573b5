//! Keeps ResourceQuota usage right, and enforces ClusterQuotas.
//!
//! `resource_quota` and `cluster_quota` each carry out the module of that name in
//! [`purser_quota_core`]. They share the `context`, which says how each kind is watched.
//! `metering` follows one of those watches, for budgets and for showback.

mod api;
mod cluster_quota;
mod context;
mod error;
mod flags;
mod metering;
mod protobuf;
pub mod release;
mod resource_quota;

use std::sync::Arc;

use futures::future::OptionFuture;
use purser_controller::Controller;
use purser_proto::quota::v1::cluster_quota_service_server::ClusterQuotaServiceServer;
use purser_proto::quota::v1::quota_service_server::QuotaServiceServer;
use purser_service::{Service, Shutdown};

pub use self::error::Error;
use crate::api::Api;
use crate::cluster_quota::{ClusterQuotaApi, Webhook};
use crate::context::Context;
use crate::metering::Showback;
use crate::resource_quota::state::ResourceQuotas;
use crate::resource_quota::{watches, writer};
pub use cluster_quota::{WebhookFlags, cluster_quota_crds};
pub use flags::{Flags, Mode};

/// Runs the service until `shutdown`.
pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    let mode = flags.resource_quotas;
    if flags.strict_quotas && mode != Mode::Manage {
        return Err(Error::StrictWithoutManage);
    }
    let service = Service::bind("quota-sync", &flags.service, shutdown.clone()).await?;
    let controller = Controller::start(&service, &flags.controller_flags())?;
    let context = Arc::new(Context::new(controller, &service)?);
    let state = Arc::new(ResourceQuotas::new(&flags, &service, context.clone())?);
    let ready = (mode != Mode::Off).then(|| service.readiness.check("quotas"));
    let webhook =
        Webhook::bind(&flags.webhook, flags.charge_lifetime(), &service, &context).await?;
    let cluster_quotas = webhook.as_ref().map(|webhook| webhook.quotas.clone());
    let leader = webhook.as_ref().map(|webhook| webhook.leader.clone());
    let showback = Showback::new(state.clone(), cluster_quotas.clone(), flags.usage_interval);
    tracing::info!(?mode, strict = flags.strict_quotas, "starting");

    let watch = async {
        if let Some(ready) = ready {
            shutdown
                .run_until_cancelled(watches::run(&state, ready, cluster_quotas.is_some()))
                .await;
        }
    };
    let lead = context.controller.elector.lead(|| async {
        let write = async {
            match mode {
                Mode::Manage => writer::run(&state, &shutdown).await,
                Mode::Observe | Mode::Off => shutdown.cancelled().await,
            }
        };
        let count = leader.as_ref().map(|it| shutdown.run_until_cancelled(Box::pin(it.run())));
        let report =
            showback.as_ref().map(|it| shutdown.run_until_cancelled(Box::pin(it.report())));
        tokio::join!(write, OptionFuture::from(count), OptionFuture::from(report));
    });
    let lead = async {
        match webhook {
            Some(webhook) => Box::pin(webhook.serve(lead)).await,
            None => lead.await,
        }
    };
    let serve = async {
        let _stop_the_rest = shutdown.drop_guard_ref();
        (service.with_grpc(QuotaServiceServer::new(Api(state.clone(), cluster_quotas.clone()))))
            .with_grpc(ClusterQuotaServiceServer::new(ClusterQuotaApi(cluster_quotas.clone())))
            .serve()
            .await
    };
    let meter = Box::pin(metering::run(&context, cluster_quotas.as_deref(), showback.as_ref()));
    let (served, (), (), _) = tokio::join!(serve, watch, lead, shutdown.run_until_cancelled(meter));
    context.controller.finish().await;
    Ok(served?)
}
