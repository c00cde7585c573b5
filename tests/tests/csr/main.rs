//! csr-signer against a real API server, always under the roles that the docs give it.

mod ca;
mod cleaning;
mod cluster;
mod custom;
mod faults;
mod node_clients;
mod random;
mod recorded;
mod reporting;
mod serving;
mod stock;
