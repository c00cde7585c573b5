//! How running totals are stored: as postcard, whose wire format is fixed. It holds no field names, so
//! any change to a stored type needs a new store format.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Corrupt {
    #[error("a stored value cannot be decoded")]
    Encoding(#[from] postcard::Error),
    #[error("a stored record cannot be decoded")]
    Record(#[from] prost::DecodeError),
    #[error("a stored row does not match its checksum")]
    Checksum,
    #[error("the journal cannot be decoded")]
    Journal,
    #[error("a stored name or key cannot be decoded")]
    Row,
    #[error("policy number {0} is stored twice, or is not known")]
    PolicyNumber(u32),
}

pub trait Stored: Serialize + DeserializeOwned {
    fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(512)).expect("a Vec takes any write")
    }

    /// Ignores what follows the value, so a stored struct's first field can be read alone.
    fn from_bytes(bytes: &[u8]) -> Result<Self, Corrupt> {
        Ok(postcard::from_bytes(bytes)?)
    }
}

pub(crate) fn append(value: &impl Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("a Vec takes any write");
}
