//! Applies the rules to one request, and says what to do with it.
//!
//! One plan serves both acting on a request and explaining it, so the two cannot disagree.

pub(crate) mod pod;
#[cfg(test)]
mod tests;

use std::time::Duration;

use purser_kubernetes_core::SyncState;

use crate::node_client::Permission;
use crate::serving::{self, ClusterHosts};
use crate::{
    BuiltinSigner, Ca, CertificateTemplate, Check, Checks, Request, Requester, Rules, SignerConfig,
    Signing, Usage, quote,
};

const REMAKE: &str = "make the request again, for example with `openssl req -new`";

/// What a CertificateSigningRequest asks for.
#[derive(Clone, Copy)]
pub struct RequestSpec<'a> {
    pub pem: &'a [u8],
    pub signer_name: &'a str,
    pub usages: &'a [String],
    pub lifetime: Option<Duration>,
    pub requester: Requester<'a>,
    pub is_approved: bool,
}

/// Which of the built-in signers' approvers are turned on.
#[derive(Default)]
pub struct Approvers<'a> {
    pub node_clients: bool,
    /// The operator's policy, the cluster's hosts, and whether those are current.
    pub kubelet_serving: Option<(&'a serving::Policy, &'a dyn ClusterHosts, SyncState)>,
}

impl Approvers<'_> {
    /// Whether any request for a signer is approved without a person.
    pub fn cover(&self, signer: &SignerConfig) -> bool {
        match &signer.rules {
            Rules::Builtin(BuiltinSigner::KubeletClient) => self.node_clients,
            Rules::Builtin(BuiltinSigner::KubeletServing) => self.kubelet_serving.is_some(),
            Rules::Custom(policy) => policy.approves_anyone(),
            Rules::Builtin(_) | Rules::Invalid => false,
        }
    }
}

/// What to do next with a request.
#[derive(Clone, Debug)]
pub enum Step {
    /// Nothing: it is another's turn, or ours once the caches are filled.
    Wait,
    /// Leave it pending, and say why.
    Refuse,
    /// Leave it as it is, through no fault of its own. Holds the reason of the Event.
    Stall(&'static str),
    /// Ask whether the requester has one of these, and tell [`Plan::authorized`].
    Authorize(&'static [Permission]),
    /// Approve it, with this message in the condition.
    Approve(&'static str),
    /// Mark it Failed, which is final.
    Fail,
    Sign(Ca, Box<CertificateTemplate>),
}

#[derive(Debug)]
pub struct Plan {
    pub request: Option<Request>,
    /// The first failure is the cause of `Refuse`, `Stall` and `Fail`.
    pub checks: Checks,
    pub step: Step,
    usages: Vec<Usage>,
}

impl Plan {
    /// `signer` is `None` for a signer name that is not served.
    pub fn new(
        spec: RequestSpec<'_>,
        signer: Option<&SignerConfig>,
        approvers: &Approvers<'_>,
    ) -> Self {
        let checks = Checks::from_iter([signer_check(spec.signer_name, signer)]);
        let mut plan = Self { request: None, checks, step: Step::Wait, usages: Vec::new() };
        plan.read(spec);
        if let Some(signer) = signer {
            plan.validate(signer, spec);
            plan.step = match spec.is_approved {
                true => plan.signing(signer, spec),
                false => plan.approval(signer, spec, approvers),
            };
        }
        plan
    }

    /// Checks the request's signature, if the plan is to go ahead. That is most of a plan's cost.
    pub fn verify(&mut self) {
        let otherwise = match self.step {
            Step::Approve(_) => Step::Refuse,
            Step::Sign(..) => Step::Fail,
            _ => return,
        };
        if let Some(Err(error)) = self.request.as_ref().map(Request::verify) {
            self.checks.push(Check::fail("signature", error.to_string(), REMAKE));
            self.step = otherwise;
        }
    }

    /// Takes in the API server's answer to a [`Step::Authorize`].
    pub fn authorized(&mut self, username: &str, asked: &[Permission], held: Option<Permission>) {
        self.checks.push(authorization_check(username, asked, held));
        if let Some(permission) = held {
            self.step = Step::Approve(permission.message());
        }
    }

    /// What is allowed, and yet will not work as the requester expects.
    pub fn warning(&self) -> Option<&'static str> {
        let is_nameless = self.request.as_ref().is_some_and(|request| request.names.len() == 0);
        (is_nameless && self.usages.contains(&Usage::SERVER_AUTH)).then_some(
            "The certificate is for server auth but has no alternative name, so no client will \
             accept it. Ask again with the server's name as a DNS name.",
        )
    }

    fn read(&mut self, spec: RequestSpec<'_>) {
        match Request::from_pem(spec.pem) {
            Ok(request) => self.request = Some(request),
            Err(error) => self.checks.push(Check::fail("request", error.to_string(), REMAKE)),
        }
        for name in spec.usages {
            let unknown =
                || Check::fail("usages", format!("{} is unknown", quote(name)), "leave it out");
            match Usage::from_name(name) {
                Some(usage) => self.usages.push(usage),
                None => self.checks.push(unknown()),
            }
        }
    }

    /// Rules that may be outdated judge nothing, since a request that fails cannot be tried again.
    fn validate(&mut self, signer: &SignerConfig, spec: RequestSpec<'_>) {
        let Some(request) = self.request.as_ref().filter(|_| !signer.has_stale_rules) else {
            return;
        };
        self.checks.append(match &signer.rules {
            Rules::Builtin(signer) => signer.validate(request, &self.usages),
            Rules::Custom(policy) => policy.validate(request, &self.usages, spec.requester),
            Rules::Invalid => Checks::default(),
        });
    }

    fn signing(&mut self, signer: &SignerConfig, spec: RequestSpec<'_>) -> Step {
        let valid = self.request.as_ref().filter(|_| self.checks.first_failure().is_none());
        self.checks.push(signer.signing.check());
        match (&signer.signing, valid) {
            (Signing::Off | Signing::Starting, _) => Step::Wait,
            (_, None) => Step::Fail,
            (Signing::Stalled(problem), _) => Step::Stall(problem.reason),
            (Signing::Ready { .. }, _) if signer.has_stale_rules => Step::Wait,
            (Signing::Ready { ca, longest }, Some(request)) => {
                let mut template = CertificateTemplate::of(request, &self.usages, *longest);
                template.requested_lifetime = spec.lifetime;
                Step::Sign(ca.clone(), template.into())
            }
        }
    }

    fn approval(
        &mut self,
        signer: &SignerConfig,
        spec: RequestSpec<'_>,
        approvers: &Approvers<'_>,
    ) -> Step {
        if !approvers.cover(signer) {
            self.checks.push(Check::fail("approval", "it awaits approval", by_hand(&signer.rules)));
            self.checks.push(signer.signing.check());
            return Step::Wait;
        }
        let Some(request) = self.request.as_ref().filter(|_| self.checks.first_failure().is_none())
        else {
            return Step::Refuse;
        };
        match (&signer.rules, &approvers.kubelet_serving) {
            _ if signer.has_stale_rules => self.signing(signer, spec),
            (Rules::Builtin(BuiltinSigner::KubeletClient), _) => {
                Step::Authorize(Permission::sufficient(request, spec.requester))
            }
            (Rules::Builtin(BuiltinSigner::KubeletServing), Some((policy, hosts, state))) => {
                if let Some((check, step)) = outdated_hosts(state) {
                    self.checks.push(check);
                    return step;
                }
                self.checks.append(policy.review(request, spec.requester, *hosts));
                let message =
                    "Auto approving kubelet serving certificate for the node's own names.";
                self.checks.first_failure().map_or(Step::Approve(message), |_| Step::Refuse)
            }
            (Rules::Custom(policy), _) if policy.approves(spec.requester) => {
                self.checks.push(Check::pass("approval", "the Signer names the requester"));
                match self.signing(signer, spec) {
                    Step::Sign(..) => {
                        Step::Approve("Auto approving a requester that the Signer names.")
                    }
                    held_up => held_up,
                }
            }
            _ => {
                let detail = format!(
                    "the Signer does not name the requester {}",
                    quote(spec.requester.username)
                );
                self.checks.push(Check::fail("approval", detail, by_hand(&signer.rules)));
                Step::Refuse
            }
        }
    }
}

/// A cache that is not being updated may lack the very object that forbids a name.
fn outdated_hosts(state: &SyncState) -> Option<(Check, Step)> {
    let (detail, remedy, step) = match state {
        SyncState::Synced => return None,
        SyncState::Stale(error) => {
            (&*error.message, "check csr-signer's roles", Step::Stall("CannotWatch"))
        }
        _ => ("Nodes and Services are being listed", "wait a moment", Step::Wait),
    };
    Some((Check::fail("inventory", detail, remedy), step))
}

fn by_hand(rules: &Rules) -> String {
    let otherwise = match rules {
        Rules::Builtin(BuiltinSigner::KubeletClient) => ", or pass --approve-node-clients",
        Rules::Builtin(BuiltinSigner::KubeletServing) => ", or pass --approve-kubelet-serving",
        Rules::Builtin(_) => "",
        Rules::Custom(_) | Rules::Invalid => ", or name the requester in the Signer's autoApprove",
    };
    format!("run `kubectl certificate approve`{otherwise}")
}

/// Whether a signer name is served. If not, no other rule matters.
pub fn signer_check(name: &str, config: Option<&SignerConfig>) -> Check {
    match config {
        Some(_) => Check::pass("signer", format!("csr-signer knows the rules of {name}")),
        None => Check::fail(
            "signer",
            format!("csr-signer does not serve {}", quote(name)),
            "unless another controller does, create a Signer and list its domain in --signer-domains",
        ),
    }
}

fn authorization_check(username: &str, asked: &[Permission], held: Option<Permission>) -> Check {
    let who = quote(username);
    let needed = held.or(asked.first().copied()).unwrap_or(Permission::NodeClient).subresource();
    if held.is_some() {
        return Check::pass(
            "authorization",
            format!("{who} may create certificatesigningrequests/{needed}"),
        );
    }
    Check::fail(
        "authorization",
        format!("{who} may not create certificatesigningrequests/{needed}"),
        format!(
            "bind it to the ClusterRole system:certificates.k8s.io:certificatesigningrequests:{needed}"
        ),
    )
}
