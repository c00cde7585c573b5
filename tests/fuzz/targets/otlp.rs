//! An OTLP export counts once, also when one message holds it twice.

#![no_main]

#[path = "../../../crates/stats-aggregator/src/otlp/decode.rs"]
mod decode;
mod sources;
#[path = "../../../crates/stats-aggregator/src/otlp/wire.rs"]
mod wire;

use purser_stats_core::Source;

libfuzzer_sys::fuzz_target!(|export: &[u8]| {
    let Some((points, rejected, journal)) = commit(export) else { return };
    // Two protobuf messages in a row are one, with the lists of both.
    assert_eq!(commit(&export.repeat(2)), Some((2 * points, 2 * rejected, journal)));
});

fn commit(export: &[u8]) -> Option<(u64, u64, Vec<u8>)> {
    let mut outcome = Ok(());
    let (samples, rejected) = sources::read(Source::KyvernoPush, |collector| {
        outcome = decode::collect(export, "", collector).map(drop);
    });
    outcome.ok().map(|()| (samples.points(), rejected, sources::commit_twice(&samples)))
}
