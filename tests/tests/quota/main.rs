//! quota-sync against a real API server.

mod cases;
mod comparison;
mod enforcement;
mod faults;
mod load;
mod random;
mod reporting;
mod support;
