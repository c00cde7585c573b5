//! The subject, rebuilt from the attributes that Go's X.509 parser keeps.
//!
//! A T61String is read as Latin-1, where the stock signer of 1.30 copies its bytes.

use std::{fmt, slice};

use crate::encoding::der::{self, Element, Malformed, Reader};

/// The nine attribute types that survive signing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    pub countries: Vec<String>,
    pub provinces: Vec<String>,
    pub localities: Vec<String>,
    pub streets: Vec<String>,
    pub postal_codes: Vec<String>,
    /// Kubernetes reads these as groups.
    pub organizations: Vec<String>,
    pub organizational_units: Vec<String>,
    /// The last one in the request, or empty. Kubernetes reads it as the user name.
    pub common_name: String,
    pub serial_number: String,
}

/// All values of one attribute type.
pub(crate) struct Attribute<'a> {
    pub(crate) label: &'static str,
    /// The last arc of 2.5.4.x.
    arc: u8,
    pub(crate) values: &'a [String],
}

impl Subject {
    pub(crate) fn decode(mut name: Reader<'_>) -> der::Result<Self> {
        let mut subject = Self::default();
        while !name.is_empty() {
            let mut set = name.take(der::SET)?.children();
            while !set.is_empty() {
                let mut attribute = set.sequence()?;
                let id = attribute.take(der::OID)?.body;
                if let (&[0x55, 4, arc], Some(text)) = (id, decode_text(attribute.any()?)?) {
                    subject.set(arc, text);
                }
            }
        }
        Ok(subject)
    }

    fn set(&mut self, arc: u8, text: String) {
        match arc {
            3 => self.common_name = text,
            5 => self.serial_number = text,
            6 => self.countries.push(text),
            7 => self.localities.push(text),
            8 => self.provinces.push(text),
            9 => self.streets.push(text),
            10 => self.organizations.push(text),
            11 => self.organizational_units.push(text),
            17 => self.postal_codes.push(text),
            _ => {}
        }
    }

    /// The attributes that are present, in the order in which they are issued.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        fn unless_empty(text: &String) -> &[String] {
            if text.is_empty() { &[] } else { slice::from_ref(text) }
        }
        [
            ("C", 6, &self.countries[..]),
            ("ST", 8, &self.provinces),
            ("L", 7, &self.localities),
            ("street", 9, &self.streets),
            ("postalCode", 17, &self.postal_codes),
            ("O", 10, &self.organizations),
            ("OU", 11, &self.organizational_units),
            ("CN", 3, unless_empty(&self.common_name)),
            ("serialNumber", 5, unless_empty(&self.serial_number)),
        ]
        .into_iter()
        .filter(|(_, _, values)| !values.is_empty())
        .map(|(label, arc, values)| Attribute { label, arc, values })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.attributes().next().is_none()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let sets = self.attributes().map(|Attribute { arc, values, .. }| {
            let encode =
                |text: &String| der::sequence(&[der::oid(&[0x55, 4, arc]), encode_text(text)]);
            let mut members: Vec<_> = values.iter().map(encode).collect();
            members.sort_unstable();
            der::encode(der::SET, &members)
        });
        der::sequence(&sets.collect::<Vec<_>>())
    }
}

/// `O="dev", CN="alice"`, quoted so that no value can pose as another attribute.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for attribute in self.attributes() {
            for value in attribute.values {
                write!(f, "{separator}{}={value:?}", attribute.label)?;
                separator = ", ";
            }
        }
        Ok(())
    }
}

/// `None` for a type that admission cannot read: issuing it would smuggle a group past admission.
fn decode_text(value: Element<'_>) -> der::Result<Option<String>> {
    let latin1 = || value.body.iter().copied().map(char::from).collect();
    let text = match value.tag {
        der::UTF8_STRING => String::from_utf8(value.body.to_vec()).ok(),
        der::PRINTABLE_STRING | der::IA5_STRING | der::NUMERIC_STRING => {
            value.body.is_ascii().then(latin1)
        }
        der::T61_STRING => Some(latin1()),
        der::BMP_STRING => decode_bmp(value.body),
        _ => return Ok(None),
    };
    text.map(Some).ok_or(Malformed("the subject holds invalid text"))
}

fn decode_bmp(bytes: &[u8]) -> Option<String> {
    let (units, []) = bytes.strip_suffix(&[0, 0]).unwrap_or(bytes).as_chunks() else {
        return None;
    };
    char::decode_utf16(units.iter().copied().map(u16::from_be_bytes)).map(Result::ok).collect()
}

fn encode_text(text: &str) -> Vec<u8> {
    let printable = text.bytes().all(|b| b.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&b));
    der::encode(if printable { der::PRINTABLE_STRING } else { der::UTF8_STRING }, &[text])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn decode(attributes: &[(u8, u8, &[u8])]) -> Subject {
        let sets = attributes.iter().flat_map(|&(arc, tag, value)| {
            let pair = der::sequence(&[der::oid(&[0x55, 4, arc]), der::encode(tag, &[value])]);
            der::encode(der::SET, &[pair])
        });
        Subject::decode(Reader(&sets.collect::<Vec<_>>())).unwrap()
    }

    #[test]
    fn only_the_string_types_that_admission_reads_are_kept() {
        let kept: Vec<u8> = (0..=255)
            .filter(|tag| tag & 0x1f != 0x1f)
            .filter(|&tag| !decode(&[(10, tag, b"12")]).is_empty())
            .collect();
        assert_eq!(kept, [0x0c, 0x12, 0x13, 0x14, 0x16, 0x1e]);
    }

    #[test]
    fn the_last_readable_common_name_wins() {
        let subject = decode(&[(3, 0x0c, b"a"), (3, 0x1e, b"\0b\0\0"), (3, 0x1a, b"c")]);
        assert_eq!(subject.to_string(), r#"CN="b""#);
    }

    #[test]
    fn encoding_keeps_every_group_and_adds_none() {
        seeded(300, prop::collection::vec(".{0,140}", 0..5), |mut groups| {
            let subject = Subject { organizations: groups.clone(), ..Subject::default() };
            let encoded = subject.encode();
            let mut found = Subject::decode(Reader(&encoded).sequence().unwrap()).unwrap();
            groups.sort();
            found.organizations.sort();
            prop_assert_eq!(found, Subject { organizations: groups, ..Subject::default() });
            Ok(())
        });
    }
}
