//! The metrics gateway, and the health of all four services.

mod alerts;
mod conditions;
mod console;
mod demo;
mod health;
mod openshift;
mod plain;
mod rollout;
mod serving;
mod support;
mod updates;
