//! Tells a scheduler from a tenant. Schedulers go by many names, but only they may bind pods.

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use purser_service::error_chain;

pub(super) async fn is_scheduler(
    client: &Client,
    user: UserInfo,
    namespace: &str,
) -> Result<bool, String> {
    let binding = ResourceAttributes {
        verb: Some("create".into()),
        resource: Some("pods".into()),
        subresource: Some("binding".into()),
        namespace: Some(namespace.into()),
        ..ResourceAttributes::default()
    };
    let UserInfo { username, uid, groups, extra } = user;
    let spec = SubjectAccessReviewSpec {
        user: username,
        uid,
        groups,
        extra,
        resource_attributes: Some(binding),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    match Api::all(client.clone()).create(&PostParams::default(), &review).await {
        Ok(review) => Ok(review.status.is_some_and(|it| it.allowed)),
        Err(error) => Err(format!("cannot tell whether a scheduler asks: {}", error_chain(&error))),
    }
}
