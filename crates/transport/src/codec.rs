//! prost's codec, with a limit on how far a message may grow as it is decoded.
//!
//! An empty list entry takes two bytes on the wire and a whole struct in memory, so a limit on
//! bytes alone would let 4 MiB become hundreds.

use std::marker::PhantomData;

use prost::Message;
use prost::bytes::Buf;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

const MAX_ENTRIES: usize = 50_000;
const SMALLEST_ENTRY_BYTES: usize = 2;

pub struct BoundedCodec<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> Default for BoundedCodec<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent, Received> Codec for BoundedCodec<Sent, Received>
where
    Sent: Message + 'static,
    Received: Message + Default + 'static,
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = BoundedDecoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::default())
    }

    fn decoder(&mut self) -> Self::Decoder {
        BoundedDecoder(PhantomData)
    }
}

pub struct BoundedDecoder<M>(PhantomData<M>);

impl<M: Message + Default> Decoder for BoundedDecoder<M> {
    type Item = M;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<M>, Status> {
        let bytes = source.copy_to_bytes(source.remaining());
        decode_bounded(&bytes).map(Some)
    }
}

fn decode_bounded<M: Message + Default>(bytes: &[u8]) -> Result<M, Status> {
    let malformed = |error| Status::invalid_argument(format!("{error}"));
    if bytes.len() > MAX_ENTRIES * SMALLEST_ENTRY_BYTES {
        let (mut rest, mut entries) = (bytes, 0);
        while !rest.is_empty() {
            let (field, wire_type) = decode_key(&mut rest).map_err(malformed)?;
            skip_field(wire_type, field, &mut rest, DecodeContext::default()).map_err(malformed)?;
            entries += 1;
            if entries > MAX_ENTRIES {
                let message =
                    format!("field {field}: a message holds at most {MAX_ENTRIES} entries");
                return Err(Status::invalid_argument(message));
            }
        }
    }
    M::decode(bytes).map_err(malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Message)]
    struct ReportRequest {
        #[prost(string, tag = "1")]
        sender: String,
        #[prost(message, repeated, tag = "3")]
        stats: Vec<()>,
    }

    fn empty_stats(count: usize) -> Vec<u8> {
        [0x1a, 0].repeat(count)
    }

    #[test]
    fn entries_are_limited_before_they_are_decoded() {
        let at_limit: ReportRequest = decode_bounded(&empty_stats(MAX_ENTRIES)).unwrap();
        assert_eq!(at_limit.stats.len(), MAX_ENTRIES);
        let refusal = decode_bounded::<ReportRequest>(&empty_stats(MAX_ENTRIES + 1)).unwrap_err();
        assert_eq!(refusal.message(), "field 3: a message holds at most 50000 entries");
    }

    #[test]
    fn a_malformed_message_is_the_callers_fault() {
        let refusal = decode_bounded::<ReportRequest>(&[0x0a, 1, 0xff]).unwrap_err();
        assert_eq!(refusal.code(), tonic::Code::InvalidArgument);
        assert!(refusal.message().contains("sender"), "{refusal}");
    }
}
