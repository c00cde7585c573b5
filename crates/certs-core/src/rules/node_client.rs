//! Which permission lets a valid kubelet client request be approved.

use crate::{Request, Requester};

/// A subresource of `certificatesigningrequests` that the requester must be allowed to create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Permission {
    /// Renewing one's own certificate.
    SelfNodeClient,
    /// Asking for any node's certificate, as a bootstrap token does.
    NodeClient,
}

impl Permission {
    /// Any one of these is enough. They are asked about in this order.
    pub fn sufficient(request: &Request, requester: Requester<'_>) -> &'static [Self] {
        if requester.username == request.subject.common_name {
            &[Self::SelfNodeClient, Self::NodeClient]
        } else {
            &[Self::NodeClient]
        }
    }

    pub fn subresource(self) -> &'static str {
        match self {
            Self::SelfNodeClient => "selfnodeclient",
            Self::NodeClient => "nodeclient",
        }
    }

    /// The message of the Approved condition, in the stock approver's words.
    pub fn message(self) -> &'static str {
        match self {
            Self::SelfNodeClient => {
                "Auto approving self kubelet client certificate after SubjectAccessReview."
            }
            Self::NodeClient => {
                "Auto approving kubelet client certificate after SubjectAccessReview."
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_right_to_renew_covers_only_ones_own_name() {
        let request = crate::testing::request("system:node:a", &["system:nodes"], &[]);
        let of = |username| Permission::sufficient(&request, Requester { username, groups: &[] });
        assert_eq!(of("system:node:a"), [Permission::SelfNodeClient, Permission::NodeClient]);
        assert_eq!(of("system:node:b"), [Permission::NodeClient]);
    }
}
