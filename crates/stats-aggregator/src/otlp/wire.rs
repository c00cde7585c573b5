//! Walks protobuf's wire format without copying it.
//!
//! An export may be 64 MiB, mostly of repeated attribute names. Decoded into owned messages it would
//! take several times that, and a message of empty entries a hundred times.

use prost::encoding::{WireType, decode_key, decode_varint};

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the message is not valid protobuf")]
pub(super) struct Garbled;

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32,
    Bytes(&'a [u8]),
}

/// A message's fields with their numbers. Stop at the first error.
pub(super) fn fields(
    mut message: &[u8],
) -> impl Iterator<Item = Result<(u32, Field<'_>), Garbled>> {
    std::iter::from_fn(move || (!message.is_empty()).then(|| take(&mut message).ok_or(Garbled)))
}

/// Visits each entry of one repeated field of messages or strings.
pub(super) fn for_each<'a>(
    message: &'a [u8],
    wanted: u32,
    mut visit: impl FnMut(&'a [u8]) -> Result<(), Garbled>,
) -> Result<(), Garbled> {
    fields(message).try_for_each(|field| match field? {
        (number, Field::Bytes(entry)) if number == wanted => visit(entry),
        _ => Ok(()),
    })
}

/// The entries of a repeated 64-bit field, packed or not.
pub(super) fn fixed64s(field: Field<'_>) -> Result<impl Iterator<Item = u64>, Garbled> {
    let (single, packed) = match field {
        Field::Fixed64(value) => (Some(value), &[][..]),
        Field::Bytes(bytes) if bytes.len() % 8 == 0 => (None, bytes.as_chunks().0),
        _ => return Err(Garbled),
    };
    Ok(single.into_iter().chain(packed.iter().copied().map(u64::from_le_bytes)))
}

#[inline]
fn take<'a>(message: &mut &'a [u8]) -> Option<(u32, Field<'a>)> {
    let (number, wire_type) = decode_key(message).ok()?;
    let field = match wire_type {
        WireType::Varint => Field::Varint(decode_varint(message).ok()?),
        WireType::SixtyFourBit => {
            Field::Fixed64(u64::from_le_bytes(message.split_off(..8)?.try_into().ok()?))
        }
        WireType::ThirtyTwoBit => message.split_off(..4).map(|_| Field::Fixed32)?,
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(message).ok()?).ok()?;
            Field::Bytes(message.split_off(..length)?)
        }
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((number, field))
}
