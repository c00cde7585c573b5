use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::framing::{FramingError, ListDecoder, ListMeta, WatchDecoder, put_field, unwrap, wrap};

fn message(fields: &[(u64, &[u8])]) -> Vec<u8> {
    let mut message = Vec::new();
    fields.iter().for_each(|(number, value)| put_field(*number, value, &mut message));
    message
}

fn list(items: &[Vec<u8>]) -> Vec<u8> {
    let mut list = message(&[(1, &message(&[(2, b"42"), (3, b"next")]))]);
    items.iter().for_each(|item| put_field(2, item, &mut list));
    wrap("PodList", &list)
}

fn read_list(body: &[u8], chunk: usize) -> Result<(Vec<Vec<u8>>, ListMeta), FramingError> {
    let (mut decoder, mut items) = (ListDecoder::default(), Vec::new());
    for chunk in body.chunks(chunk) {
        decoder.push(chunk, &mut |item| items.push(item.to_vec()))?;
    }
    Ok((items, decoder.finish()?))
}

fn objects() -> impl Strategy<Value = Vec<Vec<u8>>> {
    prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..8)
}

#[test]
fn json_is_named_as_the_problem() {
    assert_eq!(read_list(br#"{"kind":"PodList"}"#, 100), Err(FramingError::NotProtobuf));
}

#[test]
fn an_absurd_length_is_refused_before_it_is_buffered() {
    let mut decoder = WatchDecoder::default();
    decoder.push(&[0xff; 4]);
    assert_eq!(decoder.next_frame(), Err(FramingError::Malformed));
    let list = b"k8s\0\x12\xff\xff\xff\xff\x0f\x12\xff\xff\xff\xff\x07";
    assert_eq!(read_list(list, 1), Err(FramingError::Malformed));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_list_reads_the_same_however_it_is_chunked(items in objects(), chunk in 1_usize..400) {
        let body = [list(&items), message(&[(3, b""), (4, b"")])].concat();
        let (read, metadata) = read_list(&body, chunk).unwrap();
        prop_assert_eq!(read, items);
        prop_assert_eq!(metadata.resource_version.as_deref(), Some("42"));
        prop_assert_eq!(metadata.continue_token.as_deref(), Some("next"));
    }

    #[test]
    fn a_list_cut_short_is_never_taken_for_whole(items in objects(), cut: prop::sample::Index) {
        let body = list(&items);
        prop_assert_eq!(read_list(&body[..cut.index(body.len())], 64), Err(FramingError::Truncated));
    }

    #[test]
    fn a_watch_reads_the_same_however_it_is_chunked(objects in objects(), chunk in 1_usize..400) {
        let mut stream = Vec::new();
        for object in &objects {
            let frame = message(&[(1, b"ADDED"), (2, &message(&[(1, &wrap("Pod", object))]))]);
            stream.extend((frame.len() as u32).to_be_bytes().into_iter().chain(frame));
        }
        let (mut decoder, mut read) = (WatchDecoder::default(), Vec::new());
        for chunk in stream.chunks(chunk) {
            decoder.push(chunk);
            while let Some((kind, object)) = decoder.next_frame().unwrap() {
                prop_assert_eq!(kind, b"ADDED");
                read.push(object.to_vec());
            }
        }
        prop_assert_eq!(read, objects);
    }

    #[test]
    fn damage_never_causes_a_panic(items in objects(), at: prop::sample::Index, byte: u8) {
        let mut body = list(&items);
        *at.get_mut(&mut body) = byte;
        let _ = (read_list(&body, 7), unwrap(&body));
        let mut decoder = WatchDecoder::default();
        decoder.push(&[&(body.len() as u32).to_be_bytes(), &body[4..], &[0; 4]].concat());
        let _ = decoder.next_frame();
    }
}
