//! Lists and watches read the same however they are cut, and as prost reads them whole.

#![no_main]

#[path = "../../../crates/quota-sync/src/protobuf/framing.rs"]
mod framing;

use framing::{FramingError, ListDecoder, ListMeta, WatchDecoder};
use prost::Message;
use purser_quota_core::{KubernetesVersion, Object, ResourceQuota, Rules};

#[derive(Message)]
struct List {
    #[prost(bytes = "vec", repeated, tag = "2")]
    items: Vec<Vec<u8>>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk, body @ ..] = input else { return };
    let chunk = usize::from(*chunk) + 1;
    assert_eq!(framing::unwrap(&framing::wrap("Pod", body)), Ok(body));
    assert_eq!(watch(body, chunk), watch(body, usize::MAX));

    let whole = list(body, usize::MAX);
    assert_eq!(list(body, chunk), whole);
    let (items, Ok(_)) = whole else { return };
    if let Ok(list) = List::decode(framing::unwrap(body).unwrap()) {
        assert_eq!(items, list.items);
    }
    for item in items {
        let _ = ResourceQuota::from_protobuf(&item);
        if let Ok(pod) =
            Object::from_pod_protobuf(&item, Rules::of(KubernetesVersion::NEWEST_KNOWN))
        {
            assert!(pod.usage().any(|(_, amount)| amount.is_positive()), "a pod costs nothing");
        }
    }
});

fn list(body: &[u8], chunk: usize) -> (Vec<Vec<u8>>, Result<ListMeta, FramingError>) {
    let (mut decoder, mut items) = (ListDecoder::default(), Vec::new());
    let pushed = body
        .chunks(chunk)
        .try_for_each(|chunk| decoder.push(chunk, &mut |item| items.push(item.to_vec())));
    (items, pushed.and_then(|()| decoder.finish()))
}

fn watch(body: &[u8], chunk: usize) -> (Vec<[Vec<u8>; 2]>, Result<(), FramingError>) {
    let (mut decoder, mut events) = (WatchDecoder::default(), Vec::new());
    let outcome = body.chunks(chunk).try_for_each(|chunk| {
        decoder.push(chunk);
        while let Some((kind, object)) = decoder.next_frame()? {
            events.push([kind.to_vec(), object.to_vec()]);
        }
        Ok(())
    });
    (events, outcome)
}
