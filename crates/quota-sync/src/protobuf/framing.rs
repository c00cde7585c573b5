//! Kubernetes' protobuf envelope, and how lists and watches are cut into objects as they arrive.

use prost::Message;
use prost::encoding::{decode_varint, encode_varint};

const MAGIC: &[u8] = b"k8s\0";
/// Far above what etcd stores, and so a sign of a corrupt length.
const MAX_OBJECT_BYTES: usize = 64 << 20;
const MAX_VARINT_BYTES: usize = 10;
const LENGTH_DELIMITED: u64 = 2;
/// The field of an envelope that holds the object, and of a list that holds each item.
const CONTENT: u64 = 2;
const METADATA: u64 = 1;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum FramingError {
    #[error("the answer is not Kubernetes protobuf; is there a proxy that only passes JSON?")]
    NotProtobuf,
    #[error("the answer was cut short")]
    Truncated,
    #[error("the answer is malformed, or holds an object of over 64 MiB")]
    Malformed,
    #[error(transparent)]
    Decode(#[from] prost::DecodeError),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ListMeta {
    #[prost(string, optional, tag = "2")]
    pub(super) resource_version: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub(super) continue_token: Option<String>,
}

/// Puts an object of the core group in its envelope.
pub(crate) fn wrap(kind: &str, object: &[u8]) -> Vec<u8> {
    let mut type_meta = Vec::new();
    put_field(1, b"v1", &mut type_meta);
    put_field(2, kind.as_bytes(), &mut type_meta);
    let mut body = MAGIC.to_vec();
    put_field(METADATA, &type_meta, &mut body);
    put_field(CONTENT, object, &mut body);
    body
}

/// The object in an envelope.
pub(crate) fn unwrap(body: &[u8]) -> Result<&[u8], FramingError> {
    field(body.strip_prefix(MAGIC).ok_or(FramingError::NotProtobuf)?, CONTENT)
}

pub(super) fn put_field(number: u64, value: &[u8], message: &mut Vec<u8>) {
    encode_varint(number << 3 | LENGTH_DELIMITED, message);
    encode_varint(value.len() as u64, message);
    message.extend_from_slice(value);
}

/// One field of a whole message whose fields all have lengths.
fn field(mut message: &[u8], wanted: u64) -> Result<&[u8], FramingError> {
    loop {
        let header = Header::read(message)?.ok_or(FramingError::Truncated)?;
        let value = header.value(message)?.ok_or(FramingError::Truncated)?;
        if header.number == wanted {
            return Ok(value);
        }
        message = &message[header.size + value.len()..];
    }
}

/// What comes before the value of a field.
struct Header {
    number: u64,
    size: usize,
    value_size: usize,
}

impl Header {
    /// `None` if more bytes are needed.
    fn read(bytes: &[u8]) -> Result<Option<Self>, FramingError> {
        let mut rest = bytes;
        let mut varint = || {
            let unfinished =
                rest.len() < MAX_VARINT_BYTES && rest.iter().all(|byte| byte & 0x80 != 0);
            (!unfinished).then(|| decode_varint(&mut rest)).transpose()
        };
        let Some(key) = varint()? else { return Ok(None) };
        let Some(length) = varint()? else { return Ok(None) };
        let value_size = usize::try_from(length).ok().filter(|_| key & 7 == LENGTH_DELIMITED);
        let value_size = value_size.ok_or(FramingError::Malformed)?;
        Ok(Some(Self { number: key >> 3, size: bytes.len() - rest.len(), value_size }))
    }

    /// The value, once all of it is in `bytes`.
    fn value<'a>(&self, bytes: &'a [u8]) -> Result<Option<&'a [u8]>, FramingError> {
        if self.value_size > MAX_OBJECT_BYTES {
            return Err(FramingError::Malformed);
        }
        Ok(bytes[self.size..].get(..self.value_size))
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Magic,
    Envelope,
    List {
        bytes_left: usize,
    },
}

/// Hands over each item of a list as soon as it is whole, so that a page is never in memory.
#[derive(Default)]
pub(super) struct ListDecoder {
    buffer: Vec<u8>,
    place: Place,
    metadata: ListMeta,
}

impl ListDecoder {
    pub(super) fn push(
        &mut self,
        chunk: &[u8],
        on_item: &mut impl FnMut(&[u8]),
    ) -> Result<(), FramingError> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.extend_from_slice(chunk);
        let mut read = 0;
        while let Some(size) = self.step(&buffer[read..], on_item)? {
            read += size;
        }
        buffer.drain(..read);
        self.buffer = buffer;
        Ok(())
    }

    pub(super) fn finish(self) -> Result<ListMeta, FramingError> {
        if self.place != (Place::List { bytes_left: 0 }) {
            return Err(FramingError::Truncated);
        }
        Ok(self.metadata)
    }

    /// Reads one piece and returns its size, or `None` if more bytes are needed.
    fn step(
        &mut self,
        bytes: &[u8],
        on_item: &mut impl FnMut(&[u8]),
    ) -> Result<Option<usize>, FramingError> {
        match self.place {
            Place::Magic if bytes.len() < MAGIC.len() => return Ok(None),
            Place::Magic if !bytes.starts_with(MAGIC) => return Err(FramingError::NotProtobuf),
            Place::Magic => {
                self.place = Place::Envelope;
                return Ok(Some(MAGIC.len()));
            }
            Place::List { bytes_left: 0 } => return Ok(Some(bytes.len()).filter(|size| *size > 0)),
            Place::Envelope | Place::List { .. } => {}
        }
        let Some(header) = Header::read(bytes)? else { return Ok(None) };
        if (self.place, header.number) == (Place::Envelope, CONTENT) {
            self.place = Place::List { bytes_left: header.value_size };
            return Ok(Some(header.size));
        }
        let Some(value) = header.value(bytes)? else { return Ok(None) };
        let size = header.size + value.len();
        if let Place::List { bytes_left } = &mut self.place {
            *bytes_left = bytes_left.checked_sub(size).ok_or(FramingError::Malformed)?;
            match header.number {
                METADATA => self.metadata = ListMeta::decode(value)?,
                CONTENT => on_item(value),
                _ => {}
            }
        }
        Ok(Some(size))
    }
}

/// Cuts a watch into events, which need not line up with its chunks.
#[derive(Default)]
pub(super) struct WatchDecoder {
    buffer: Vec<u8>,
    read: usize,
}

/// The type of an event, such as `ADDED`, and its object.
pub(super) type Frame<'a> = (&'a [u8], &'a [u8]);

impl WatchDecoder {
    pub(super) fn push(&mut self, chunk: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.read));
        self.buffer.extend_from_slice(chunk);
    }

    /// `None` if more bytes are needed.
    pub(super) fn next_frame(&mut self) -> Result<Option<Frame<'_>>, FramingError> {
        let Some((length, rest)) = self.buffer[self.read..].split_first_chunk() else {
            return Ok(None);
        };
        let size = u32::from_be_bytes(*length) as usize;
        if size > MAX_OBJECT_BYTES {
            return Err(FramingError::Malformed);
        }
        let Some(frame) = rest.get(..size) else { return Ok(None) };
        self.read += length.len() + size;
        Ok(Some((field(frame, 1)?, unwrap(field(field(frame, 2)?, 1)?)?)))
    }
}
