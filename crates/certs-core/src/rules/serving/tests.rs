use super::*;
use crate::testing::{failed_rules, request, strings};

const NODES: [(&str, &[&str]); 12] = [
    ("w9.corp.example.com", &["10.0.2.8", "2001:db8::8"]),
    ("w7.corp.example.com", &["10.0.2.7"]),
    ("w7.lab.example.com", &[]),
    ("web.corp.example.com", &[]),
    (
        "a",
        &["a", "10.0.0.1", "10.0.0.9", "10.0.0.50", "10.0.96.7", "192.0.2.1", "auth.example.com"],
    ),
    ("b", &["b", "10.0.0.2", "alias.example.com"]),
    ("b.example.com", &[]),
    ("control", &["10.0.0.9"]),
    ("kubernetes", &[]),
    ("web", &[]),
    ("web.shop", &[]),
    ("x.y.svc", &[]),
];

pub(crate) struct Cluster;

fn lists(hosts: &[&str], host: &Host) -> bool {
    hosts.contains(&host.to_string().as_str())
}

impl ClusterHosts for Cluster {
    fn node_exists(&self, node: &str) -> bool {
        NODES.iter().any(|(name, _)| *name == node)
    }
    fn other_node_with_host(&self, node: &str, label: &str) -> Option<String> {
        let mut others = NODES.iter().map(|it| it.0).filter(|it| *it != node);
        others.find(|it| it.split('.').next() == Some(label)).map(String::from)
    }
    fn node_lists(&self, node: &str, host: &Host) -> bool {
        NODES.iter().any(|(name, hosts)| *name == node && lists(hosts, host))
    }
    fn other_node_listing(&self, node: &str, host: &Host) -> Option<String> {
        let found = NODES.iter().find(|(name, hosts)| *name != node && lists(hosts, host));
        found.map(|(name, _)| name.to_string())
    }
    fn service(&self, host: &Host) -> Option<String> {
        lists(&["web", "web.shop", "10.0.0.50"], host).then(|| "shop/web".into())
    }
    fn is_in_service_range(&self, address: IpAddr) -> bool {
        address.to_string().starts_with("10.0.96.")
    }
    fn is_api_server(&self, host: &Host) -> bool {
        lists(&["10.0.0.10"], host)
    }
}

pub(crate) fn policy(grants: &[&str]) -> Policy {
    Policy {
        names: vec!["{node}".parse().unwrap(), "{node}.example.com".parse().unwrap()],
        ranges: vec!["10.0.0.0/16".parse().unwrap(), "127.0.0.0/8".parse().unwrap()],
        grants: grants.iter().map(|grant| grant.parse().unwrap()).collect(),
        api_servers: vec!["control.example.com".parse().unwrap()],
    }
}

fn review(node: &str, names: &[&str], grants: &[&str]) -> Checks {
    let username = format!("system:node:{node}");
    let requester = Requester { username: &username, groups: &strings(&["system:nodes"]) };
    policy(grants).review(&request(&username, &["system:nodes"], names), requester, &Cluster)
}

fn refusal(node: &str, name: &str, grants: &[&str]) -> String {
    review(node, &[name], grants)
        .first_failure()
        .map(|check| check.detail.clone())
        .unwrap_or_default()
}

#[test]
fn a_node_gets_its_own_names_and_addresses() {
    let checks = review("a", &["a", "A.Example.com", "10.0.0.1", "::ffff:10.0.0.1"], &[]);
    assert_eq!(checks.first_failure(), None);
}

#[test]
fn what_only_the_node_vouches_for_needs_a_grant() {
    for (node, name, why) in [
        ("a", "auth.example.com", "matches no name template"),
        ("a", "192.0.2.1", "is in no allowed range"),
        ("a", "10.0.0.77", "not among the Node's addresses"),
        ("a", "127.0.0.1", "API server"),
        ("control", "10.0.0.10", "API server"),
        ("control", "control.example.com", "API server"),
        ("web", "web", "short name of the Service shop/web"),
    ] {
        assert!(refusal(node, name, &[]).contains(why), "{name}: {}", refusal(node, name, &[]));
        assert_eq!(refusal(node, name, &[&format!("{node}={name}")]), "");
    }
}

#[test]
fn not_even_a_grant_gives_away_what_is_anothers() {
    for (node, name, owner) in [
        ("a", "10.0.0.50", "the Service shop/web"),
        ("web.shop", "web.shop", "the Service shop/web"),
        ("a", "10.0.96.7", "the cluster's Services"),
        ("kubernetes", "kubernetes", "the cluster's Services"),
        ("x.y.svc", "x.y.svc", "the cluster's Services"),
        ("a", "x.y.SVC.cluster.local", "the cluster's Services"),
        ("a", "10.0.0.2", "the node b"),
        ("a", "10.0.0.9", "the node control"),
        ("a", "alias.example.com", "the node b"),
        ("b.example.com", "b.example.com", "the node b"),
    ] {
        for grants in [&[][..], &[format!("{node}={name}").as_str()]] {
            let found = refusal(node, name, grants);
            assert!(found.ends_with(&format!("belongs to {owner}")), "{name}: {found}");
        }
    }
    assert_eq!(refusal("a", "10.0.0.1", &["b=10.0.0.1"]), "10.0.0.1 belongs to the node b");
}

#[test]
fn a_cloud_name_stands_on_an_approved_address_or_on_a_first_label_that_is_unique() {
    let names = ["{host}", "{host}.internal", "ip-{ip}.ec2.internal"].map(|it| it.parse().unwrap());
    let mut policy = Policy { names: names.into(), ..policy(&["w7.corp.example.com=w7.internal"]) };
    policy.ranges.push("2001:db8::/32".parse().unwrap());
    for (host, names, why) in [
        ("w9", &["w9", "w9.internal", "ip-10-0-2-8.ec2.internal", "10.0.2.8"][..], ""),
        ("w9", &["ip-2001-db8--8.ec2.internal", "2001:db8::8"], ""),
        ("w9", &["ip-10-0-2-8.ec2.internal"], "stands for 10.0.2.8, which the request lacks"),
        ("w9", &["ip-10-0-2-9.ec2.internal", "10.0.2.9"], "stands for 10.0.2.9"),
        ("w9", &["ip-10-0-2-7.ec2.internal", "10.0.2.7"], "gives the node w7.corp.example.com"),
        ("w9", &["ip-10.0.2.8.ec2.internal", "10.0.2.8"], "matches no name template"),
        ("w9", &["ip-10-0-2-08.ec2.internal", "10.0.2.8"], "matches no name template"),
        ("w9", &["w9.corp"], "matches no name template"),
        ("w9", &["w7"], "gives the node w7.corp.example.com"),
        ("w9", &["b"], "belongs to the node b"),
        ("w7", &["w7"], "gives the node w7.lab.example.com"),
        ("w7", &["w7.internal"], ""),
        ("web", &["web"], "belongs to the node web"),
    ] {
        let username = format!("system:node:{host}.corp.example.com");
        let requester = Requester { username: &username, groups: &strings(&["system:nodes"]) };
        let checks =
            policy.review(&request(&username, &["system:nodes"], names), requester, &Cluster);
        let found = checks.first_failure().map_or("", |it| &it.detail);
        assert!(found.contains(why) && found.is_empty() == why.is_empty(), "{names:?}: {found}");
    }
}

#[test]
fn odd_names_are_refused() {
    for name in ["*.example.com", "a.example.com.", "", "a\0.example.com", "a b"] {
        assert!(refusal("a", name, &[]).contains("no host name"), "{name}");
    }
    assert_eq!(review("a", &["a"; 64], &[]).first_failure(), None);
    assert_eq!(failed_rules(&review("a", &["a"; 65], &[])), ["name-count"]);
}

#[test]
fn the_requester_must_be_that_node_and_it_must_exist() {
    assert_eq!(failed_rules(&review("gone", &["gone"], &[])), ["node-exists"]);
    let request = request("system:node:a", &["system:nodes"], &["a"]);
    for (username, group) in [("system:node:b", "system:nodes"), ("system:node:a", "other")] {
        let requester = Requester { username, groups: &strings(&[group]) };
        assert_eq!(failed_rules(&policy(&[]).review(&request, requester, &Cluster)), ["requester"]);
    }
}

#[test]
fn settings_that_would_vouch_for_too_much_are_refused() {
    for template in
        ["nodes.example.com", "*.{node}", "{any}.{node}", "{node}.{node}", "{ip}.{host}"]
    {
        assert!(template.parse::<NameTemplate>().is_err(), "{template}");
    }
    for grant in ["a", "=10.0.0.1", "a=*.example.com", "a=10.0.0.0/8", "*=10.0.0.1"] {
        assert!(grant.parse::<Grant>().is_err(), "{grant}");
    }
}
