//! ResourceQuotas as text.

use purser_proto::quota::v1::{CountState, ListQuotasResponse, Quantity, Quota, Resource};

use super::units::{Unit, bar};
use crate::output::{printable, table};

pub fn quotas(listed: &ListQuotasResponse) -> String {
    let limits =
        || listed.quotas.iter().flat_map(|quota| quota.resources.iter().map(move |it| (quota, it)));
    if limits().next().is_none() {
        return "No quotas found.".into();
    }
    let mut usage = table(
        ["NAMESPACE", "QUOTA", "RESOURCE", ">USED", ">HARD", "", "NOTE"],
        limits().map(usage_row),
    );
    for Quota { namespace, name, omitted_resources, .. } in &listed.quotas {
        if *omitted_resources > 0 {
            let quota = printable(&format!("{namespace}/{name}"));
            usage += &format!("\n{omitted_resources} more names of {quota} are left out.");
        }
    }
    let largest: Vec<_> = limits().flat_map(consumer_rows).collect();
    if largest.is_empty() {
        return usage;
    }
    let largest =
        table(["NAMESPACE", "QUOTA", "RESOURCE", ">USES", "LARGEST OBJECTS", "OWNER"], largest);
    format!("{usage}\n\n{largest}")
}

fn usage_row((quota, resource): (&Quota, &Resource)) -> [String; 7] {
    let hard = resource.hard.clone().unwrap_or_default();
    let (unit, used) =
        (Unit::of(&resource.name, &hard), resource.used.as_ref().or(resource.counted.as_ref()));
    let scopes = (!quota.scopes.is_empty()).then(|| format!("only {}", quota.scopes.join(" and ")));
    [
        quota.namespace.clone(),
        quota.name.clone(),
        resource.name.clone(),
        unit.show(used),
        unit.show(Some(&hard)),
        used.map(|used| bar(used.value, hard.value)).unwrap_or_default(),
        scopes.into_iter().chain(caveat(resource, unit)).collect::<Vec<_>>().join("; "),
    ]
}

/// Why the figure in USED may not be the truth.
fn caveat(resource: &Resource, unit: Unit) -> Option<String> {
    let is_set = |amount: &Option<Quantity>| amount.as_ref().is_some_and(|it| it.value != 0.0);
    Some(match resource.state() {
        CountState::Stalled => format!("stalled: {}", resource.reason),
        CountState::Loading => "being counted".into(),
        CountState::Untracked => "nothing counts this name".into(),
        _ if resource.used.is_none() => "not in the quota's status yet".into(),
        _ if is_set(&resource.drift) => {
            format!("drift: really {}", unit.show(resource.counted.as_ref()))
        }
        _ if is_set(&resource.pending) => {
            format!("{} admitted, not seen yet", unit.show(resource.pending.as_ref()))
        }
        _ => return None,
    })
}

fn consumer_rows((quota, resource): (&Quota, &Resource)) -> Vec<[String; 6]> {
    // Where objects are only counted, none is larger than another.
    let name = resource.name.as_str();
    if name.starts_with("count/") || name.ends_with(&resource.kind) {
        return Vec::new();
    }
    let unit = Unit::of(name, &resource.hard.clone().unwrap_or_default());
    let rows = resource.top_consumers.iter().map(|consumer| {
        let (amount, object) =
            (unit.show(consumer.amount.as_ref()), format!("{}/{}", resource.kind, consumer.name));
        [
            quota.namespace.clone(),
            quota.name.clone(),
            name.into(),
            amount,
            object,
            consumer.owner.clone(),
        ]
    });
    rows.collect()
}

#[cfg(test)]
mod tests {
    use purser_proto::quota::v1::Consumer;

    use super::*;

    const GI: f64 = (1 << 30) as f64;

    fn amount(text: &str, value: f64) -> Option<Quantity> {
        Some(Quantity { text: text.into(), value })
    }

    fn resource(name: &str, used: Option<Quantity>, hard: Option<Quantity>) -> Resource {
        let (name, kind, state) = (name.into(), "pods".into(), CountState::Synced.into());
        Resource { name, kind, state, used, hard, ..Resource::default() }
    }

    #[test]
    fn each_limit_is_shown_in_one_unit_with_a_bar() {
        let largest = |amount| {
            vec![Consumer { name: "web-1".into(), owner: "Job/\u{1b}[2Jx".into(), amount }]
        };
        let resources = vec![
            resource("cpu", amount("499m", 0.499), amount("500m", 0.5)),
            Resource {
                top_consumers: largest(amount("512Mi", GI / 2.0)),
                ..resource("limits.memory", amount("1536Mi", 1.5 * GI), amount("4Gi", 4.0 * GI))
            },
            Resource {
                counted: amount("2", 2.0),
                drift: amount("10", 10.0),
                top_consumers: largest(amount("1", 1.0)),
                ..resource("pods", amount("12", 12.0), amount("10", 10.0))
            },
            resource("requests.storage", amount("1Ki", 1024.0), amount("2T", 2e12)),
            Resource {
                state: CountState::Stalled.into(),
                reason: "secrets is forbidden".into(),
                ..resource("secrets", None, amount("1k", 1000.0))
            },
            resource("services", amount("0", 0.0), amount("0", 0.0)),
        ];
        let quota = Quota {
            namespace: "team-a".into(),
            name: "compute".into(),
            resources,
            ..Quota::default()
        };
        insta::assert_snapshot!(quotas(&ListQuotasResponse {
            quotas: vec![quota],
            ..Default::default()
        }));
    }
}
