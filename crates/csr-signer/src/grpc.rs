//! `purser.certs.v1.CertsService`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use jiff::Timestamp;
use purser_certs_core::{Check, Checks, quote};
use purser_controller::ObjectKey;
use purser_proto::certs::v1::certs_service_server::CertsService;
use purser_proto::certs::v1::{self as proto, Outcome, RequestState};
use purser_service::error_chain;
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use crate::csr::Csr;
use crate::ledger::OTHER_SIGNERS;
use crate::plan::{Plan, Step};
use crate::signers::{Profile, Signing};
use crate::work::permission_held;
use crate::world::World;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// A page ends early past this, well within what clients accept.
const PAGE_BYTES: usize = 1 << 20;
const STATES: [RequestState; 5] = [
    RequestState::Pending,
    RequestState::Approved,
    RequestState::Issued,
    RequestState::Denied,
    RequestState::Failed,
];
const OUTCOMES: [Outcome; 6] = [
    Outcome::Approved,
    Outcome::Issued,
    Outcome::Failed,
    Outcome::Refused,
    Outcome::Stalled,
    Outcome::Deleted,
];

pub(crate) struct Certs {
    world: Arc<World>,
    leading: watch::Receiver<bool>,
    started: Timestamp,
}

#[derive(Default)]
struct Tally {
    states: BTreeMap<RequestState, u64>,
    oldest_open: Option<Timestamp>,
}

impl Certs {
    pub(crate) fn new(world: Arc<World>, leading: watch::Receiver<bool>) -> Self {
        Self { world, leading, started: Timestamp::now() }
    }

    fn require_synced(&self) -> Result<(), Status> {
        let state = self.world.requests.state();
        match state.error {
            Some(error) => Err(Status::unavailable(format!("cannot watch requests: {error}"))),
            None if state.synced => Ok(()),
            None => Err(Status::unavailable("requests are still being listed")),
        }
    }

    fn summary(&self, name: &str, profile: Option<&Profile>, tally: Tally) -> proto::SignerSummary {
        let count = |state| tally.states.get(&state).copied().unwrap_or_default();
        let total = |outcome| self.world.totals.get(name, outcome);
        proto::SignerSummary {
            signer_name: name.to_owned(),
            signs: profile.is_some_and(|profile| profile.signing != Signing::Off),
            approves: profile.is_some_and(|profile| self.world.approves(profile)),
            ready: profile.is_some_and(Profile::is_ready),
            problem: profile.and_then(Profile::problem).unwrap_or_default().to_owned(),
            ca_expire_time: profile.and_then(|profile| profile.ca_not_after).map(time),
            requests: STATES
                .map(|state| proto::StateCount { state: state.into(), count: count(state) })
                .into(),
            oldest_pending_time: tally.oldest_open.map(time),
            outcomes: OUTCOMES
                .map(|kind| proto::OutcomeCount { outcome: kind.into(), count: total(kind) })
                .into(),
        }
    }

    fn listed(&self, csr: &Csr) -> proto::CertificateRequest {
        let plan = csr
            .open
            .as_ref()
            .map(|open| Plan::new(&self.world, &open.spec, csr.state == RequestState::Approved));
        self.describe(csr, plan.as_ref())
    }

    fn describe(&self, csr: &Csr, plan: Option<&Plan>) -> proto::CertificateRequest {
        let reason = match plan.map(|plan| (plan.checks.first_failure(), &plan.step)) {
            None => csr.verdict.clone(),
            Some((Some(failure), _)) => failure.detail.clone(),
            Some((None, Step::Authorize(_))) => "the requester has not been authorized".to_owned(),
            Some((None, _)) => "it is in csr-signer's queue".to_owned(),
        };
        let deadline = csr.history.deadline().filter(|_| self.world.clean_requests);
        proto::CertificateRequest {
            name: csr.name.clone(),
            signer_name: csr.signer_name.clone(),
            requester: csr.requester.clone(),
            state: csr.state.into(),
            create_time: csr.history.created.map(time),
            reason,
            expire_time: csr.history.expires.map(time),
            delete_time: deadline.map(|deadline| time(deadline.at)),
        }
    }
}

#[tonic::async_trait]
impl CertsService for Certs {
    async fn get_summary(
        &self,
        _: Request<proto::GetSummaryRequest>,
    ) -> Result<Response<proto::GetSummaryResponse>, Status> {
        self.require_synced()?;
        let table = self.world.signers();
        let signers = self.world.requests.read(|all| {
            let mut tallies = BTreeMap::<&str, Tally>::new();
            for (_, csr) in all.range(..) {
                let tally = tallies.entry(table.label(&csr.signer_name)).or_default();
                *tally.states.entry(csr.state).or_default() += 1;
                let created = csr.history.created.filter(|_| csr.open.is_some());
                tally.oldest_open = tally.oldest_open.into_iter().chain(created).min();
            }
            let names = table.profiles.keys().map(String::as_str).chain([OTHER_SIGNERS]);
            names
                .map(|name| {
                    self.summary(
                        name,
                        table.profiles.get(name),
                        tallies.remove(name).unwrap_or_default(),
                    )
                })
                .collect()
        });
        let (leader, start_time) = (*self.leading.borrow(), Some(time(self.started)));
        Ok(Response::new(proto::GetSummaryResponse { signers, leader, start_time }))
    }

    async fn list_requests(
        &self,
        query: Request<proto::ListRequestsRequest>,
    ) -> Result<Response<proto::ListRequestsResponse>, Status> {
        self.require_synced()?;
        let query = query.into_inner();
        let size = match usize::try_from(query.page_size) {
            Ok(0) => DEFAULT_PAGE_SIZE,
            Ok(size) => size.min(MAX_PAGE_SIZE),
            Err(_) => return Err(Status::invalid_argument("page_size must not be negative")),
        };
        let states: Vec<_> =
            STATES.into_iter().filter(|state| query.states.contains(&(*state).into())).collect();
        let wanted = |csr: &Csr| {
            (query.signer_name.is_empty() || query.signer_name == csr.signer_name)
                && (query.states.is_empty() || states.contains(&csr.state))
        };
        let after = (Bound::Excluded(ObjectKey::new("", &query.page_token)), Bound::Unbounded);
        let found: Vec<_> = self.world.requests.read(|all| {
            all.range(after)
                .map(|(_, csr)| csr)
                .filter(|csr| wanted(csr))
                .take(size + 1)
                .cloned()
                .collect()
        });
        let mut page = proto::ListRequestsResponse::default();
        let mut bytes = 0;
        for csr in &found {
            if let Some(last) =
                page.requests.last().filter(|_| page.requests.len() == size || bytes > PAGE_BYTES)
            {
                page.next_page_token = last.name.clone();
                break;
            }
            let listed = self.listed(csr);
            bytes += listed.name.len() + listed.requester.len() + listed.reason.len();
            page.requests.push(listed);
        }
        Ok(Response::new(page))
    }

    async fn explain_request(
        &self,
        query: Request<proto::ExplainRequestRequest>,
    ) -> Result<Response<proto::ExplainRequestResponse>, Status> {
        let name = query.into_inner().name;
        if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '%']) {
            return Err(Status::invalid_argument(format!(
                "{} is not the name of a request",
                quote(&name)
            )));
        }
        // Read afresh, since the cache drops a request's contents once it is settled.
        let object = self.world.api.get(&name).await.map_err(api_error)?;
        let (spec, csr) = (object.spec.clone(), Csr::from(object));
        let mut plan = Plan::new(&self.world, &spec, csr.state != RequestState::Pending);
        if let Step::Authorize(sufficient) = plan.step {
            let held =
                permission_held(&self.world.api, &spec, sufficient).await.map_err(api_error)?;
            plan.authorized(&spec, sufficient, held);
        }
        plan.verify();
        let request = plan.request.as_ref();
        Ok(Response::new(proto::ExplainRequestResponse {
            request: Some(self.describe(&csr, csr.open.as_ref().map(|_| &plan))),
            subject: request.map(|request| request.subject.to_string()).unwrap_or_default(),
            names: request.iter().flat_map(|request| request.names.labelled()).collect(),
            key_type: request
                .map(|request| request.public_key.key_type().to_string())
                .unwrap_or_default(),
            usages: spec.usages,
            checks: explained(&csr, &plan.checks),
        }))
    }
}

fn explained(csr: &Csr, checks: &Checks) -> Vec<proto::Check> {
    let settled = match csr.state {
        RequestState::Denied => Some("denied"),
        RequestState::Failed => Some("marked Failed"),
        _ => None,
    };
    let settled = settled.map(|how| {
        Check::fail(
            "state",
            format!("it was {how}: {}", csr.verdict),
            "that is final, so make a new request",
        )
    });
    let convert = |check: &Check| proto::Check {
        rule: check.rule.to_owned(),
        passed: check.passed(),
        detail: check.detail.clone(),
        remedy: check.remedy.clone().unwrap_or_default(),
    };
    // Today's CA has no bearing on a request that is settled.
    let applies = |check: &&Check| csr.open.is_some() || check.rule != "ca";
    checks.iter().filter(applies).chain(&settled).map(convert).collect()
}

fn api_error(error: kube::Error) -> Status {
    match &error {
        kube::Error::Api(status) if status.code == 404 => Status::not_found(error_chain(&error)),
        _ => Status::unavailable(error_chain(&error)),
    }
}

fn time(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.as_second(), nanos: 0 }
}
