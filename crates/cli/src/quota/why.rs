//! `purser why`.

use std::process::ExitCode;

use purser_quota_core::cluster_quota::spell;
use purser_quota_core::fit::{self, Explanation, FailedCreate, Outcome};
use purser_stats_core::violations::{LIMIT_RANGE, RESOURCE_QUOTA, refusing_policies};

use super::source::{ShareArgs, reader};
use crate::output::{self, Format, OutputArgs, printable, table};
use crate::remote::KubeArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web
    #[arg(value_name = "KIND/NAME")]
    workload: String,

    /// Its namespace [default: the context's]
    #[arg(short, long, hide_env = true)]
    namespace: Option<String>,

    #[command(flatten)]
    shares: ShareArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    kube: KubeArgs,
}

pub async fn run(
    Args { workload, namespace, shares, output, kube }: Args,
) -> anyhow::Result<ExitCode> {
    let cluster = kube.cluster().await?;
    let (reader, namespace) =
        (reader(Some(&cluster)).await?, namespace.unwrap_or(cluster.namespace));
    anyhow::ensure!(
        purser_kubernetes_core::is_dns_label(&namespace),
        "{namespace:?} is not a valid namespace name"
    );
    let mut snapshot = reader.snapshot().await?;
    snapshot.max_share_age = shares.max_share_age;
    let mut explanation =
        reader.ask(snapshot, move |it| fit::why(&workload, &namespace, it)).await?.0?;
    add_policies(&mut explanation);
    match output.format {
        Format::Table => output::print(text(&explanation))?,
        Format::Json => output::print(serde_json::to_string_pretty(&explanation)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Quotas and LimitRanges are checked afresh. Of any other policy, only the controller's Event tells.
fn add_policies(explanation: &mut Explanation) {
    let Some(FailedCreate { time, message, .. }) =
        explanation.failed_create.clone().filter(|_| explanation.lacks_pods())
    else {
        return;
    };
    let has_failure = explanation.findings.iter().any(|it| it.outcome == Outcome::Fail);
    let policies = refusing_policies(&message, &explanation.namespace);
    if policies.is_empty() {
        explanation.add(
            "API server",
            Outcome::Fail,
            format!("at {time}: {message}"),
            "put right what the message names",
        );
    }
    for (policy, said) in policies {
        let is_checked = [RESOURCE_QUOTA, LIMIT_RANGE, "quota-sync"].contains(&&*policy.engine);
        let remedy = match is_checked {
            true if has_failure => continue,
            true => {
                "wait for the controller, which tries again after up to 17 minutes, or restart the rollout"
            }
            false => {
                "change the pod template to meet the policy, or ask its owner for an exception"
            }
        };
        explanation.add(
            format!("{} {}", policy.engine, policy.name),
            Outcome::Fail,
            format!("refused at {time}: {said}"),
            remedy,
        );
    }
}

fn text(explanation: &Explanation) -> String {
    let Explanation {
        workload,
        namespace,
        wanted_pods,
        current_pods,
        old_pods,
        waiting_pods,
        each_pod,
        findings,
        consumers,
        ..
    } = explanation;
    let old = if *old_pods > 0 {
        format!(", and {old_pods} of an older template")
    } else {
        String::new()
    };
    let waiting =
        if *waiting_pods > 0 { format!(", and {waiting_pods} waiting") } else { String::new() };
    let facts = [
        ("Name", workload.clone()),
        ("Namespace", namespace.clone()),
        ("Pods", format!("{current_pods} of {wanted_pods}{waiting}{old}")),
        ("Each pod", spell(each_pod).replace(',', ", ")),
    ];
    let rows = findings.iter().flat_map(|finding| {
        let result = match finding.outcome {
            Outcome::Pass => "pass",
            Outcome::Fail => "FAIL",
            Outcome::Unknown => "unknown",
        };
        let remedy = (!finding.remedy.is_empty())
            .then(|| [String::new(), String::new(), format!("To fix: {}.", finding.remedy)]);
        [[finding.rule.clone(), result.into(), finding.detail.clone()]].into_iter().chain(remedy)
    });
    let findings_table = (!findings.is_empty()).then(|| table(["RULE", "RESULT", "DETAIL"], rows));
    let users = consumers.iter().map(|it| {
        let rows =
            it.workloads.iter().map(|(workload, amount)| [amount.to_string(), workload.clone()]);
        format!(
            "{}\n{}",
            printable(&format!("What uses {} of {}:", it.resource, it.quota)),
            table([">USES", "WORKLOAD"], rows)
        )
    });
    let verdict = match (explanation.lacks_pods(), findings.first().map(|it| it.outcome)) {
        (true, Some(Outcome::Fail)) => "It lacks pods, for the reasons above.",
        (true, Some(Outcome::Unknown)) => {
            "It lacks pods, and not everything that could refuse them can be read."
        }
        (true, _) => {
            "It lacks pods, but no quota or LimitRange refuses them, and no recent Event names a policy."
        }
        (false, Some(Outcome::Fail)) if *wanted_pods == 0 => {
            "It wants no pods now, but see what fails above."
        }
        (false, Some(Outcome::Fail)) => "It has all its pods, but see what fails above.",
        (false, _) => "It has all its pods.",
    };
    let sections = [output::facts(&facts)]
        .into_iter()
        .chain(findings_table)
        .chain(users)
        .chain([verdict.into()]);
    Vec::from_iter(sections).join("\n\n")
}
