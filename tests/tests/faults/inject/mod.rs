//! The faults. Each returns only when it has shown that it bit, and has been lifted.
//!
//! Two sequences run side by side, and work must flow again before the next fault.
//!
//! - In the cluster: leaders are killed, terminated or paused past the lease, and the API server
//!   restarts. A proxy before each replica partitions it, expires or silences its watches, and answers
//!   half of its calls with 429 or 500, some after they took effect.
//! - In stores and files: an aggregator, a gateway and PostgreSQL are killed, PostgreSQL is
//!   partitioned, and the CAs and TLS certificates are replaced. `RLIMIT_FSIZE` imitates a full disk
//!   for the services, with `EFBIG` in place of `ENOSPC`. The disks of etcd and PostgreSQL are never
//!   full.

pub mod cluster;
pub mod stores;
pub mod upgrade;
