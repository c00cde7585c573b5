//! Applies the rules to one request, and says what to do with it. Calls nothing.

use std::time::Duration;

use purser_certs_core::node_client::Permission;
use purser_certs_core::{BuiltinSigner, Check, Checks, Request, Usage, quote};

use crate::context::Context;
use crate::csr::Spec;
use crate::signers::{Ca, Rules, SignerConfig, Signing};

const REMAKE: &str = "make the request again, for example with `openssl req -new`";

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Another's turn, or ours once the caches are filled.
    Wait,
    /// Leave it pending, and say why.
    Refuse,
    /// Through no fault of the request. Holds the reason of the Event.
    Stall(&'static str),
    /// Approve it if the requester has one of these.
    Authorize(&'static [Permission]),
    /// Holds the message of the condition.
    Approve(&'static str),
    Fail,
    Sign {
        ca: Ca,
        longest: Duration,
    },
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) request: Option<Request>,
    pub(crate) usages: Vec<Usage>,
    /// The first failure is the cause of `Refuse`, `Stall` and `Fail`.
    pub(crate) checks: Checks,
    pub(crate) step: Step,
    approved: bool,
}

impl Plan {
    pub(crate) fn new(context: &Context, spec: &Spec, approved: bool) -> Self {
        let mut plan = Self {
            request: None,
            usages: Vec::new(),
            checks: Checks::default(),
            step: Step::Wait,
            approved,
        };
        let signers = context.signers();
        let config = signers.configs.get(&spec.signer_name);
        plan.checks.push(signer_check(&spec.signer_name, config));
        plan.read(spec);
        if let Some(config) = config {
            plan.validate(config, spec);
            plan.step =
                if approved { plan.signing(config) } else { plan.approval(context, config, spec) };
        }
        plan
    }

    /// Checks the request's signature, if the plan is to go ahead. That is most of a plan's cost.
    pub(crate) fn verify(&mut self) {
        if matches!(self.step, Step::Approve(_) | Step::Sign { .. })
            && let Some(Err(error)) = self.request.as_ref().map(Request::verify)
        {
            self.checks.push(Check::fail("signature", error.to_string(), REMAKE));
            self.step = if self.approved { Step::Fail } else { Step::Refuse };
        }
    }

    /// Takes in the API server's answer to a `Step::Authorize`.
    pub(crate) fn authorized(
        &mut self,
        spec: &Spec,
        asked: &[Permission],
        held: Option<Permission>,
    ) {
        self.checks.push(authorization_check(spec, asked, held));
        if let Some(permission) = held {
            self.step = Step::Approve(permission.message());
        }
    }

    fn read(&mut self, spec: &Spec) {
        match Request::from_pem(&spec.request.0) {
            Ok(request) => self.request = Some(request),
            Err(error) => self.checks.push(Check::fail("request", error.to_string(), REMAKE)),
        }
        for name in &spec.usages {
            match Usage::from_name(name) {
                Some(usage) => self.usages.push(usage),
                None => self.checks.push(Check::fail(
                    "usages",
                    format!("{} is unknown", quote(name)),
                    "leave it out",
                )),
            }
        }
    }

    fn validate(&mut self, config: &SignerConfig, spec: &Spec) {
        let Some(request) = &self.request else { return };
        self.checks.append(match &config.rules {
            Rules::Builtin(signer) => signer.validate(request, &self.usages),
            Rules::Custom(policy) => policy.validate(request, &self.usages, spec.requester()),
            Rules::Invalid => Checks::default(),
        });
    }

    fn is_valid(&self) -> bool {
        self.checks.first_failure().is_none()
    }

    fn signing(&mut self, config: &SignerConfig) -> Step {
        let valid = self.is_valid();
        self.checks.push(config.signing.check());
        match &config.signing {
            Signing::Off | Signing::Starting => Step::Wait,
            _ if !valid => Step::Fail,
            Signing::Stalled(problem) => Step::Stall(problem.reason),
            Signing::Ready { ca, longest } => Step::Sign { ca: ca.clone(), longest: *longest },
        }
    }

    fn approval(&mut self, context: &Context, config: &SignerConfig, spec: &Spec) -> Step {
        if !context.approves(config) {
            self.checks.push(Check::fail("approval", "it awaits approval", by_hand(&config.rules)));
            self.checks.push(config.signing.check());
            return Step::Wait;
        }
        let Some(request) = self.request.as_ref().filter(|_| self.is_valid()) else {
            return Step::Refuse;
        };
        match (&config.rules, &context.serving) {
            (Rules::Builtin(BuiltinSigner::KubeletClient), _) => {
                Step::Authorize(Permission::sufficient(request, spec.requester()))
            }
            (Rules::Builtin(BuiltinSigner::KubeletServing), Some(serving)) => {
                let (checks, step) = serving.review(request, spec.requester());
                self.checks.append(checks);
                step
            }
            (Rules::Custom(policy), _) if policy.approves(spec.requester()) => {
                self.checks.push(Check::pass("approval", "the Signer names the requester"));
                match self.signing(config) {
                    Step::Sign { .. } => {
                        Step::Approve("Auto approving a requester that the Signer names.")
                    }
                    held_up => held_up,
                }
            }
            _ => {
                let detail =
                    format!("the Signer does not name the requester {}", quote(&spec.username));
                self.checks.push(Check::fail("approval", detail, by_hand(&config.rules)));
                Step::Refuse
            }
        }
    }
}

fn signer_check(name: &str, config: Option<&SignerConfig>) -> Check {
    match config {
        Some(_) => Check::pass("signer", format!("csr-signer knows the rules of {name}")),
        None => Check::fail(
            "signer",
            format!("csr-signer does not serve {}", quote(name)),
            "unless another controller does, create a Signer and list its domain in --signer-domains",
        ),
    }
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

fn authorization_check(spec: &Spec, asked: &[Permission], held: Option<Permission>) -> Check {
    let who = quote(&spec.username);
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
