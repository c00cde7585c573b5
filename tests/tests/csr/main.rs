//! csr-signer against a real API server, always under the roles that the docs give it.

mod ca;
mod cleaning;
mod cluster;
mod custom;
mod faults;
mod node_clients;
mod pods;
mod random;
mod recorded;
mod remote_keys;
mod reporting;
mod rotation;
mod serving;
mod signers;
mod stock;
