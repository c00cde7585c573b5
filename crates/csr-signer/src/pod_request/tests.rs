//! No server after 1.34 is packaged, so these have the fields of kubernetes/api's types.

use rcgen::{CertificateParams, KeyPair, PublicKeyData};

use super::*;

fn read(more: Value) -> PodRequest {
    let mut spec = json!({
        "signerName": "example.com/a", "maxExpirationSeconds": 7200,
        "podName": "web-0", "podUID": "1", "nodeName": "n", "nodeUID": "2",
        "serviceAccountName": "web", "serviceAccountUID": "3",
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let metadata = json!({"uid": "4", "resourceVersion": "5"});
    let object = json!({"metadata": metadata, "spec": spec, "status": {}});
    PodRequest::new(serde_json::from_value(object).unwrap())
}

#[test]
fn every_version_gives_the_same_key() {
    let pair = KeyPair::generate().unwrap();
    let info = ByteString(pair.subject_public_key_info());
    let greedy = CertificateParams::new(["kubernetes.default.svc".to_owned()]).unwrap();
    let stub = ByteString(greedy.serialize_request(&pair).unwrap().der().to_vec());
    for (version, fields) in [
        (
            "v1alpha1, and v1beta1 of 1.35",
            json!({"pkixPublicKey": info, "proofOfPossession": "AA=="}),
        ),
        ("v1beta1 of 1.36, old kubelet", json!({"pkixPublicKey": info, "stubPKCS10Request": null})),
        ("v1beta1 of 1.36", json!({"pkixPublicKey": null, "stubPKCS10Request": stub})),
        ("v1", json!({"stubPKCS10Request": stub})),
    ] {
        let request = read(fields);
        let spec = request.for_planning("shop");
        assert!(spec.public_key.is_some() && request.is_pending(), "{version}");
        assert_eq!(spec.public_key, PublicKey::from_der(&info.0).as_ref(), "{version}");
        assert_eq!((spec.service_account, spec.lifetime.as_secs()), ("web", 7200));
    }
}

#[test]
fn annotations_are_noticed_and_an_unknown_key_is_none() {
    let fields = json!({"stubPKCS10Request": "AA==", "unverifiedUserAnnotations": {"a.io/b": "c"}});
    let request = read(fields);
    assert_eq!((request.annotation.as_deref(), request.public_key), (Some("a.io/b"), None));
}

#[test]
fn an_update_is_in_the_version_that_is_served() {
    let status = denied_status("UnsupportedKeyType", "no", Timestamp::UNIX_EPOCH);
    for version in ["v1alpha1", "v1beta1", "v1"] {
        let kind =
            ServedKind { version: version.into(), plural: PLURAL.into(), ..Default::default() };
        assert!(is_the_kind(&kind));
        let update = read(json!({})).update(&ObjectKey::new("shop", "a"), version, &status);
        assert_eq!(update["apiVersion"], format!("certificates.k8s.io/{version}"));
        assert_eq!(update["metadata"], json!({"name": "a", "uid": "4", "resourceVersion": "5"}));
    }
}
