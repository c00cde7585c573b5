//! Small records that sources keep in the store: baselines, claims and leases.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;
use siphasher::sip128::{self, Hasher128};

use crate::Micros;

pub type KvKey = [u8; 16];

#[derive(Debug)]
pub struct KvEntry {
    pub key: KvKey,
    /// The time from which the entry may be deleted.
    pub expires: Micros,
    pub value: Vec<u8>,
}

/// Keys and ids are stored, so they come from a hash whose definition is fixed.
pub(super) fn kv_key(parts: &[&[u8]]) -> KvKey {
    hash(sip128::SipHasher13::new(), parts).finish128().as_bytes()
}

pub(crate) fn id_of(parts: &[&[u8]]) -> u64 {
    hash(SipHasher13::new(), parts).finish()
}

fn hash<H: Hasher>(mut hasher: H, parts: &[&[u8]]) -> H {
    for part in parts {
        hasher.write(&(part.len() as u32).to_le_bytes());
        hasher.write(part);
    }
    hasher
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_never_change_and_tell_parts_apart() {
        assert_eq!(id_of(&[b"ab", b"c"]), 5_589_017_918_549_114_472);
        assert_eq!(kv_key(&[b"ab", b"c"])[..4], [54, 9, 63, 132]);
        assert_ne!(id_of(&[b"ab", b"c"]), id_of(&[b"a", b"bc"]));
    }
}
