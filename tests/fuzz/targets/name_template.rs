//! An accepted template allows no wildcard, and gives no name to two accounts that it tells apart.
//!
//! The input is four lines: a template, a value for `{any}`, and two accounts as `NAMESPACE:NAME`.

#![no_main]

use std::sync::LazyLock;

use purser_certs_core::custom::{Policy, Spec};
use purser_certs_core::serving::NameTemplate;
use purser_certs_core::{AltNames, Request, Requester, Subject, Usage};

static BLANK: LazyLock<Request> = LazyLock::new(|| {
    let pem =
        pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", include_bytes!("../seeds/request/p256")));
    let mut request = Request::from_pem(pem.as_bytes()).unwrap();
    (request.subject, request.names) = (Subject::default(), AltNames::default());
    request
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [template, any, one, other] = input.splitn(4, '\n').collect::<Vec<_>>()[..] else { return };
    if let Ok(for_nodes) = template.parse::<NameTemplate>() {
        let shown = for_nodes.to_string();
        assert_eq!(shown.parse::<NameTemplate>().unwrap().to_string(), shown);
        assert!(shown.matches('{').count() == 1 && !shown.contains('*'));
    }

    let (namespace, account) = one.split_once(':').unwrap_or_default();
    let name = template.replace("{namespace}", namespace).replace("{serviceAccount}", account);
    let name = name.replace("{any}", any);
    for is_dns in [true, false] {
        if !allows(template, is_dns, one, &name) {
            continue;
        }
        assert!(!name.contains('*'));
        assert!(!is_dns || name.split('.').all(|label| !label.is_empty()));
        if allows(template, is_dns, other, &name) {
            let theirs = other.split_once(':').unwrap_or_default();
            assert!(!template.contains("{namespace}") || theirs.0 == namespace);
            assert!(!template.contains("{serviceAccount}") || theirs.1 == account);
        }
    }
});

fn allows(template: &str, is_dns: bool, account: &str, name: &str) -> bool {
    let (usages, templates) = (["client auth".to_owned()], [template.to_owned()]);
    let (mut spec, mut request) = (Spec { usages: &usages, ..Spec::default() }, BLANK.clone());
    if is_dns {
        (spec.dns_names, request.names.dns) = (&templates, vec![name.into()]);
    } else {
        (spec.uris, request.names.uris) = (&templates, vec![name.into()]);
    }
    let username = &format!("system:serviceaccount:{account}");
    Policy::new(&spec).is_ok_and(|policy| {
        let requester = Requester { username, groups: &[] };
        policy.validate(&request, &[Usage::CLIENT_AUTH], requester).first_failure().is_none()
    })
}
