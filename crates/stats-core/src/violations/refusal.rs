//! Which policy an API server's error names. Messages quote tenants' text, so only their start counts.

use crate::{Engine, PolicyKey};

/// The engines of the API server's quota and limit checks, which have no metrics.
pub const RESOURCE_QUOTA: &str = "resource-quota";
pub const LIMIT_RANGE: &str = "limit-range";
const MAX_POLICIES: usize = 32;
const QUOTA_WORDS: [&str; 3] = ["exceeded quota: ", "failed quota: ", "status unknown for quota: "];
const FAILED_CALL: &str = "failed calling webhook ";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Refusal<'a> {
    /// The object's name, if the message has it.
    pub(super) object: &'a str,
    /// Each policy, with what it said.
    pub(super) reasons: Vec<(PolicyKey, String)>,
}

/// Where a request was made.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) cluster: &'a str,
    pub(super) namespace: &'a str,
}

/// Has no reasons for an error that is no policy's, such as RBAC's or validation's.
pub(super) fn parse<'a>(message: &'a str, place: Place<'_>) -> Refusal<'a> {
    let mut refusal = place.webhook(message).or_else(|| {
        let (object, reason) = forbidden(message)?;
        Some(Refusal { object, reasons: vec![place.built_in(reason)?] })
    });
    refusal.iter_mut().for_each(|it| it.reasons.truncate(MAX_POLICIES));
    refusal.unwrap_or_default()
}

/// Each policy that the message of a `FailedCreate` Event names, with what it said.
pub fn refusing_policies(message: &str, namespace: &str) -> Vec<(PolicyKey, String)> {
    let error = message.split_once(": ").map_or(message, |(_doing, error)| error);
    parse(error, Place { cluster: "", namespace }).reasons
}

/// The part of a message that stays the same while the same thing is refused for the same reason.
pub(super) fn gist(message: &str) -> String {
    let is_quota = QUOTA_WORDS.iter().any(|it| message.starts_with(it));
    let mut ends = [", used: ", "; requests: "].iter().filter_map(|it| message.find(it));
    let stable = match ends.next().filter(|_| is_quota) {
        _ if message.starts_with(FAILED_CALL) => FAILED_CALL,
        end => &message[..end.unwrap_or(message.len())],
    };
    super::workload::without_suffixes(stable)
}

/// The name and the rest of `pods "NAME" is forbidden: REST`.
fn forbidden(message: &str) -> Option<(&str, &str)> {
    let (_resource, rest) = message.split_once(' ')?;
    let (name, rest) = quoted(rest).map_or(("", rest), |(name, rest)| (name, rest.trim_start()));
    Some((name, rest.strip_prefix("is forbidden: ")?))
}

/// What stands in quotes at the start, with its escapes, and the rest.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|it| matches!(it, '"' | '\''))?;
    let (inside, mut is_escaped) = (&text[1..], false);
    let end = inside.find(|it| {
        let is_end = it == quote && !is_escaped;
        is_escaped = it == '\\' && !is_escaped;
        is_end
    })?;
    Some((&inside[..end], &inside[end + 1..]))
}

fn quota_named(reason: &str) -> Option<&str> {
    QUOTA_WORDS.iter().find_map(|it| reason.strip_prefix(it))?.split([',', ':']).next()
}

impl Place<'_> {
    fn key(self, engine: &str, name: &str) -> PolicyKey {
        PolicyKey { name: name.into(), engine: engine.into(), cluster: self.cluster.into() }
    }

    fn built_in(self, reason: &str) -> Option<(PolicyKey, String)> {
        for (start, engine) in [
            ("ValidatingAdmissionPolicy ", Engine::ApiServer),
            ("policy ", Engine::ApiServerMutating),
        ] {
            if let Some((name, rest)) = reason.strip_prefix(start).and_then(quoted) {
                let (_binding, said) = rest.split_once(" denied request: ")?;
                return Some((self.key(engine.name(), name), said.into()));
            }
        }
        if let Some(rest) = reason.strip_prefix("violates ") {
            return self.pod_security(rest);
        }
        if let Some(quota) = quota_named(reason) {
            return Some((
                self.key(RESOURCE_QUOTA, &format!("{}/{quota}", self.namespace)),
                reason.into(),
            ));
        }
        let words = Vec::from_iter(reason.trim_start_matches('[').splitn(6, ' '));
        let is_limit_range = matches!(
            words[..],
            ["minimum" | "maximum", _, "usage", "per", ..]
                | [_, "max", "limit", "to", "request", _]
        );
        is_limit_range.then(|| (self.key(LIMIT_RANGE, self.namespace), reason.into()))
    }

    /// Reads `PodSecurity "LEVEL:VERSION": REASONS`.
    pub(super) fn pod_security(self, text: &str) -> Option<(PolicyKey, String)> {
        let (policy, said) = quoted(text.strip_prefix("PodSecurity ")?)?;
        let level =
            policy.split(':').next().filter(|it| ["baseline", "restricted"].contains(it))?;
        Some((
            self.key(Engine::PodSecurity.name(), level),
            said.trim_start_matches([':', ' ']).into(),
        ))
    }

    /// The message does not say whether the webhook validates or mutates.
    fn webhook(self, message: &str) -> Option<Refusal<'_>> {
        let whole = |name, said: &str| Refusal {
            object: "",
            reasons: vec![(self.key(Engine::ValidatingWebhook.name(), name), said.into())],
        };
        if let Some(error) = message.strip_prefix("Internal error occurred: ") {
            let (name, _) = quoted(error.strip_prefix(FAILED_CALL)?)?;
            return (name != "probe.purser.dev").then(|| whole(name, error));
        }
        let (name, rest) = quoted(message.strip_prefix("admission webhook ")?)?;
        let said = rest.strip_prefix(" denied the request")?.trim_start_matches(':').trim();
        if name == "probe.purser.dev" || name.ends_with(".clusterquota.purser.dev") {
            return Some(Refusal { object: "", reasons: Vec::from_iter(self.cluster_quota(said)) });
        }
        let refusal = match name {
            "validation.gatekeeper.sh" => Refusal { object: "", reasons: self.gatekeeper(said) },
            _ if name.contains(".kyverno.svc") => self.kyverno(name, said),
            _ => Refusal::default(),
        };
        Some(if refusal.reasons.is_empty() { whole(name, said) } else { refusal })
    }

    /// quota-sync also refuses for a ResourceQuota, in its words, and for a name that is taken.
    fn cluster_quota(self, said: &str) -> Option<(PolicyKey, String)> {
        let Some(quota) = quota_named(said) else { return self.built_in(forbidden(said)?.1) };
        let is_ours = said.contains("clusterquotashare")
            || !(said.contains(", limited: ") || said.contains("must specify"));
        if is_ours {
            Some((self.key("quota-sync", &format!("clusterquota/{quota}")), said.into()))
        } else {
            self.built_in(said)
        }
    }

    /// Each violation is a line `[CONSTRAINT] text`, which lacks the constraint's kind.
    fn gatekeeper(self, said: &str) -> Vec<(PolicyKey, String)> {
        let mut reasons: Vec<(PolicyKey, String)> = Vec::new();
        for line in said.lines() {
            let start = line
                .strip_prefix('[')
                .and_then(|it| it.split_once("] "))
                .filter(|it| !it.0.contains([' ', '/']));
            match (start, reasons.last_mut()) {
                (Some((name, text)), _) => {
                    reasons.push((self.key(Engine::Gatekeeper.name(), name), text.into()))
                }
                (None, Some((_, text))) => text.extend(["\n", line]),
                (None, None) => break,
            }
        }
        reasons
    }

    fn kyverno<'a>(self, webhook: &str, said: &'a str) -> Refusal<'a> {
        let Some((heading, policies)) =
            said.strip_prefix("resource ").and_then(|it| it.split_once('\n'))
        else {
            return Refusal { object: "", reasons: self.kyverno_cel(webhook, said) };
        };
        // YAML follows, of each policy and below it each rule with its text.
        let mut reasons: Vec<(PolicyKey, String)> = Vec::new();
        for line in policies.lines().filter(|it| !it.trim().is_empty()) {
            match (line.strip_suffix(':').filter(|it| !it.contains(' ')), reasons.last_mut()) {
                (Some(name), _) => reasons.push((
                    self.key(Engine::Kyverno.name(), name.trim_matches('"')),
                    String::new(),
                )),
                (None, Some((_, text))) => text.extend([line.trim(), " "]),
                (None, None) => break,
            }
        }
        let object = heading.split(' ').next().and_then(|it| it.splitn(3, '/').nth(2));
        Refusal { object: object.unwrap_or_default(), reasons }
    }

    /// Reads `Policy NAME failed: TEXT`, of which several are joined by semicolons.
    fn kyverno_cel(self, webhook: &str, said: &str) -> Vec<(PolicyKey, String)> {
        let engine = match webhook.split('.').next().unwrap_or_default().trim_start_matches('n') {
            "ivpol" => Engine::KyvernoImageValidating,
            "mpol" => Engine::KyvernoMutating,
            _ => Engine::KyvernoValidating,
        };
        let each = said.strip_prefix("Policy ").into_iter().flat_map(|it| it.split("; Policy "));
        let reasons = each.map_while(|it| {
            let (name, rest) = it.split_once(' ')?;
            let text = rest.strip_prefix("failed: ").or(rest.strip_prefix("error: "))?;
            Some((self.key(engine.name(), name), text.into()))
        });
        reasons.collect()
    }
}
