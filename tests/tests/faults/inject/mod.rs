//! The faults. Each returns only when it has shown that it bit, and has been lifted.

pub mod cluster;
pub mod stores;
