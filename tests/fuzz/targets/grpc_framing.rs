//! The first bytes of each gRPC message are found wherever the stream is cut.

#![no_main]

#[path = "../../../crates/service/src/grpc/framing.rs"]
mod framing;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk, stream @ ..] = input else { return };
    let mut framing = framing::Framing::default();
    let chunks = stream.chunks(usize::from(*chunk) + 1);
    let largest = chunks.map(|chunk| framing.largest_announced(chunk)).max().unwrap_or(0);

    let (mut rest, mut expected, mut missing) = (stream, 0, 0);
    while let Some(([_compressed, length @ ..], body)) = rest.split_first_chunk::<5>() {
        let length = u32::from_be_bytes(*length);
        expected = expected.max(length);
        missing = (length as usize).saturating_sub(body.len());
        rest = body.get(length as usize..).unwrap_or_default();
    }
    assert_eq!((largest, framing.message_left), (expected, missing));
});
