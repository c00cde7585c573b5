//! The webhooks, which every replica serves.

mod bodies;
mod call;
mod drain;
mod gate;
mod record;
mod review;
mod route;
mod scheduler;
mod shared_reads;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{StatusCode, Uri};
use k8s_openapi::api::authentication::v1::UserInfo;
use prometheus::IntCounter;
use purser_quota_core::DecodeError;
use purser_quota_core::cluster_quota::{Answer, Decision, Request};
use purser_service::error_chain;
use tokio::time::{Instant, timeout};

use self::bodies::Bodies;
use self::call::CallRunner;
pub(super) use self::drain::ConnectionDrain;
use self::review::{Origin, Received};
pub(super) use self::route::{Route, probe_answer};
use self::scheduler::is_scheduler;
use super::metrics::WebhookMetrics;
use super::resources;
use super::state::ClusterQuotas;

/// How long a call waits for the watch to show a quota that the API server already knows of. The
/// watch is so far behind only while it reconnects.
const WATCH_TIMEOUT: Duration = Duration::from_secs(6);

pub(super) struct Admission {
    quotas: Arc<ClusterQuotas>,
    bodies: Bodies,
    calls: CallRunner,
    metrics: WebhookMetrics,
}

impl Admission {
    pub(super) fn new(
        quotas: Arc<ClusterQuotas>,
        metrics: WebhookMetrics,
        dropped_bodies: IntCounter,
    ) -> Self {
        let (bodies, calls) = (Bodies::new(dropped_bodies), CallRunner::new(quotas.clone()));
        Self { quotas, bodies, calls, metrics }
    }

    pub(super) fn router(self: Arc<Self>) -> Router {
        Router::new().fallback(post(serve)).with_state(self)
    }

    async fn answer(
        self: Arc<Self>,
        route: Route,
        origin: Origin,
        request: Result<Request, DecodeError>,
        scheduler: Option<UserInfo>,
    ) -> Answer {
        let began = Instant::now();
        let decision = async {
            let mut request =
                request.map_err(|error| format!("the object cannot be evaluated: {error:.200}"))?;
            let is_behind = |_| "this replica has not seen the newest ClusterQuotas".to_owned();
            timeout(WATCH_TIMEOUT, self.await_quotas(&route, request.namespace()))
                .await
                .map_err(is_behind)??;
            let by_scheduler = match scheduler {
                Some(user) => {
                    Box::pin(is_scheduler(self.quotas.client(), user, request.namespace())).await?
                }
                None => false,
            };
            self.quotas.replica.read(|it| request.charge_devices(it.view(), by_scheduler));
            // A task of its own, so that a caller who hangs up does not stop a reservation being cancelled.
            let deciding = tokio::spawn(self.clone().decide(route, origin, request.into(), began));
            deciding.await.map_err(|error| error.to_string())
        };
        let unknown = |error| Decision { answer: Answer::Unknown(error), findings: Vec::new() };
        let decision = decision.await.unwrap_or_else(unknown);
        self.metrics.review(record::outcome(&decision), began.elapsed());
        decision.answer
    }

    async fn decide(
        self: Arc<Self>,
        route: Route,
        origin: Origin,
        request: Arc<Request>,
        began: Instant,
    ) -> Decision {
        let decision = self.calls.run(&request, began).await;
        // With entries for each quota, each has a call of its own to be recorded in.
        let is_ours = |quota: &str| !matches!(&route, Route::Quota(called) if called != quota);
        for (quota, finding) in decision.findings.iter().filter(|(quota, _)| is_ours(quota)) {
            record::finding(
                &self.quotas.context.controller,
                (&request, &origin),
                (quota, finding),
                began.elapsed(),
            );
        }
        decision
    }

    /// Waits until this replica knows the quotas for which the API server is calling.
    async fn await_quotas(&self, route: &Route, namespace: &str) -> Result<(), String> {
        let version = match route {
            Route::Review(version) => *version,
            Route::Quota(quota)
                if !self.quotas.replica.read(|it| it.view().selects(quota, namespace)) =>
            {
                match Box::pin(resources::get(self.quotas.client(), quota)).await {
                    Ok(quota) => quota.resource_version,
                    Err(kube::Error::Api(status)) if status.code == 404 => 0,
                    Err(error) => {
                        return Err(format!("cannot read quota {quota}: {}", error_chain(&error)));
                    }
                }
            }
            _ => 0,
        };
        self.quotas.specs.reached(version).await;
        Ok(())
    }
}

async fn serve(State(admission): State<Arc<Admission>>, uri: Uri, body: Body) -> Response {
    let Some(route) = Route::parse(uri.path()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Ok(rules) = timeout(WATCH_TIMEOUT, admission.quotas.context.rules()).await else {
        let message = "this replica has not read the version of Kubernetes yet";
        return (StatusCode::SERVICE_UNAVAILABLE, message).into_response();
    };
    let body = match admission.bodies.read(body).await {
        Ok(body) if route == Route::Gate => {
            return gate::answer(&admission.quotas, &body, rules).into_response();
        }
        Ok(body) => body,
        Err(rejection) => return rejection.into_response(),
    };
    let Received { uid, origin, request, scheduler } = match review::parse(body, rules) {
        Ok(received) => received,
        Err(rejection) => return rejection.into_response(),
    };
    let answer = match (route, request) {
        // A refusal is the one answer that the API server hands back to its client whole.
        (Route::Probe(digest), _) => Answer::Refuse(probe_answer(&digest)),
        (_, None) => Answer::Admit(Vec::new()),
        (route, Some(request)) => admission.answer(route, origin, request, scheduler).await,
    };
    review::respond(&uid, answer)
}
