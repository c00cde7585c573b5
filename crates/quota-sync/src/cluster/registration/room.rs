//! All quotas share one registration, which etcd limits in size.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook as Hook;

/// Two thirds of etcd's default limit.
const MAX_BYTES: usize = 1 << 20;
/// Each entry carries three certificates.
const BUNDLE_BYTES: usize = 2400;

/// Takes each quota's entries, and whether it is registered already. Those that are come first, so
/// that a new quota pushes no other out. Returns which have room.
pub(super) fn share_out(quotas: &[(&[Hook], bool)]) -> Vec<bool> {
    let (mut has_room, mut left) = (vec![false; quotas.len()], MAX_BYTES);
    for turn in [true, false] {
        for (place, (hooks, _)) in quotas.iter().enumerate().filter(|(_, it)| it.1 == turn) {
            let json = serde_json::to_vec(hooks).unwrap_or_default();
            if let Some(rest) = left.checked_sub(json.len() + hooks.len() * BUNDLE_BYTES) {
                (has_room[place], left) = (true, rest);
            }
        }
    }
    has_room
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_quota_pushes_no_registered_one_out() {
        let large = [Hook { name: "x".repeat(MAX_BYTES * 2 / 5), ..Hook::default() }];
        let small = [Hook::default()];
        let quotas = [(&large[..], false), (&large, true), (&large, true), (&small, false)];
        assert_eq!(share_out(&quotas), [false, true, true, true]);
    }
}
