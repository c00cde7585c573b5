//! One module for each kind of thing that the console shows.

pub(super) mod health;
pub(super) mod namespaces;
pub(super) mod overview;
pub(super) mod policies;
pub(super) mod policy;
pub(super) mod quota;
pub(super) mod quotas;
pub(super) mod signers;
pub(super) mod usage;
pub(super) mod violations;
