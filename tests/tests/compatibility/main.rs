//! What releases have promised, and the reference that is generated from the source.
//!
//! `UPDATE_GENERATED=1 tests/run --test compatibility` writes the reference, and records new names.

mod names;
mod reference;
mod stores;
mod surface;

fn is_updating() -> bool {
    std::env::var_os("UPDATE_GENERATED").is_some()
}

const TO_UPDATE: &str = "run UPDATE_GENERATED=1 tests/run --test compatibility";
