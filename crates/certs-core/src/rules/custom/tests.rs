use super::*;
use crate::testing::{Ca, failed_rules, request, strings, usages};

const HOOK: &str = "system:serviceaccount:shop:hook";

fn policy() -> Policy {
    Policy::new(&Spec {
        usages: &strings(&["digital signature", "server auth"]),
        common_names: &strings(&[
            "{serviceAccount}.{namespace}.svc",
            "{namespace}:{serviceAccount}",
        ]),
        organizations: &strings(&["{namespace}"]),
        dns_names: &strings(&["{serviceAccount}.{namespace}.svc"]),
        uris: &strings(&["spiffe://example.com/ns/{namespace}/sa/{serviceAccount}"]),
        ip_ranges: &strings(&["10.1.0.0/16"]),
        approved_users: &strings(&[HOOK]),
        approved_groups: &strings(&["webhooks"]),
        ..Spec::default()
    })
    .unwrap()
}

fn failures(username: &str, request: &Request, asked: &str) -> Vec<&'static str> {
    failed_rules(&policy().validate(request, &usages(asked), Requester { username, groups: &[] }))
}

#[test]
fn an_account_gets_its_own_names_and_no_others() {
    let own = ["Hook.shop.svc", "spiffe://example.com/ns/shop/sa/hook", "10.1.2.3"];
    assert!(failures(HOOK, &request("hook.shop.svc", &["shop"], &own), "server auth").is_empty());
    for (name, rule) in [
        ("other.shop.svc", "dns-names"),
        ("hook.bank.svc", "dns-names"),
        ("*.shop.svc", "dns-names"),
        ("spiffe://example.com/ns/shop/sa/hook/../x", "uris"),
        ("10.2.0.1", "addresses"),
        ("hook@example.com", "emails"),
    ] {
        assert_eq!(failures(HOOK, &request("", &[], &[own[0], name]), "server auth"), [rule]);
    }
    assert_eq!(failures(HOOK, &request("admin", &[], &[]), "server auth"), ["common-name"]);
    assert_eq!(failures(HOOK, &request("", &["shop", "x"], &[]), "server auth"), ["organization"]);
    assert_eq!(failures(HOOK, &request("", &[], &[]), "server auth"), ["name-count"]);
}

#[test]
fn variables_have_values_only_for_a_plainly_named_service_account() {
    for (username, name) in
        [("hook", "hook.shop.svc"), ("system:serviceaccount:shop:a.b", "a.b.shop.svc")]
    {
        assert_eq!(failures(username, &request("", &[], &[name]), "server auth"), ["dns-names"]);
    }
}

#[test]
fn a_template_cannot_spell_a_system_subject() {
    let request = request("system:admin", &[], &[]);
    assert_eq!(
        failures("system:serviceaccount:system:admin", &request, "server auth"),
        ["subject"]
    );
}

#[test]
fn unlisted_attributes_are_refused() {
    let mut request = request("hook.shop.svc", &[], &[]);
    request.subject.serial_number = "1".into();
    assert_eq!(failures(HOOK, &request, "server auth"), ["subject"]);
}

#[test]
fn leaving_out_the_purpose_does_not_buy_every_purpose() {
    let request = request("hook.shop.svc", &[], &[]);
    assert_eq!(failures(HOOK, &request, "digital signature"), ["usages"]);
    assert_eq!(failures(HOOK, &request, "server auth,client auth"), ["usages"]);
}

#[test]
fn an_rsa_size_is_a_minimum_and_weak_keys_are_out_by_default() {
    let strict = Policy { key_types: vec![KeyType::Rsa { bits: 3072 }], ..policy() };
    assert!(strict.check_key(KeyType::Rsa { bits: 4096 }).passed());
    assert!(!strict.check_key(KeyType::Rsa { bits: 2048 }).passed());
    assert!(!strict.check_key(KeyType::P256).passed());
    assert!(!policy().check_key(KeyType::Rsa { bits: 1024 }).passed());
    assert!(!policy().check_key(KeyType::P224).passed());
}

#[test]
fn only_named_requesters_are_approved() {
    let approves =
        |username, group| policy().approves(Requester { username, groups: &strings(&[group]) });
    assert!(approves(HOOK, "x") && approves("x", "webhooks"));
    assert!(!approves("webhooks", HOOK));
}

#[test]
fn a_mistake_names_its_field() {
    let server = strings(&["server auth"]);
    let base = Spec { usages: &server, ..Spec::default() };
    let one = |text| strings(&[text]);
    for (spec, start) in [
        (Spec { usages: &strings(&["server auth", "cert sign"]), ..base }, "spec.usages[1]"),
        (Spec { usages: &one("any"), ..base }, "spec.usages[0]"),
        (Spec { usages: &one("digital signature"), ..base }, "spec.usages: "),
        (Spec { key_types: &one("RSA-1024"), ..base }, "spec.keyTypes[0]"),
        (Spec { organizations: &one("system:masters"), ..base }, "spec.subject.organizations[0]"),
        (
            Spec { organizations: &one("kubeadm:cluster-admins"), ..base },
            "spec.subject.organizations[0]",
        ),
        (Spec { dns_names: &one("*.{namespace}.svc"), ..base }, "spec.names.dns[0]"),
        (Spec { ip_ranges: &one("10.0.0.0/33"), ..base }, "spec.names.ipRanges[0]"),
    ] {
        let message = Policy::new(&spec).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn reserved_signer_names_cannot_be_claimed() {
    assert_eq!(check_signer_name("notkubernetes.io/a.b"), Ok("notkubernetes.io"));
    for name in
        ["kubernetes.io/x", "a.kubernetes.io/x", "k8s.io/x", "Kubernetes.io/x", "a.io", "a.io/*"]
    {
        assert!(check_signer_name(name).is_err(), "{name}");
    }
}

#[test]
fn a_protected_ca_is_known_by_its_key_and_its_kin_and_not_by_its_name() {
    let root = Ca::root("root");
    let cluster = root.child("cluster");
    let related = |ca: &Ca| is_related(&[ca.certificate()], &cluster.certificate());
    let renamed =
        cluster.renewed(|ca| ca.distinguished_name.push(rcgen::DnType::CommonName, "other"));
    assert!(
        related(&cluster) && related(&renamed) && related(&cluster.child("sub")) && related(&root)
    );
    assert!(!related(&Ca::root("cluster")) && !related(&root.child("sibling")));
}

#[test]
fn a_list_holds_256_entries_and_a_request_256_names() {
    let usages = &strings(&["server auth"]);
    let listing =
        |count| Policy::new(&Spec { usages, uris: &strings(&vec!["a"; count]), ..Spec::default() });
    assert!(listing(256).is_ok());
    assert_eq!(listing(257).unwrap_err().to_string(), "spec.names.uris: the limit is 256 entries");

    let names = ["hook.shop.svc"; 256];
    assert!(failures(HOOK, &request("", &[], &names), "server auth").is_empty());
    assert_eq!(failures(HOOK, &request(names[0], &[], &names), "server auth"), ["name-count"]);
}
