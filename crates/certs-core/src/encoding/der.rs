//! Reads and writes DER elements without interpreting them.

pub(crate) const BOOLEAN: u8 = 0x01;
pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const BIT_STRING: u8 = 0x03;
pub(crate) const OCTET_STRING: u8 = 0x04;
pub(crate) const NULL: u8 = 0x05;
pub(crate) const OID: u8 = 0x06;
pub(crate) const UTF8_STRING: u8 = 0x0c;
pub(crate) const NUMERIC_STRING: u8 = 0x12;
pub(crate) const PRINTABLE_STRING: u8 = 0x13;
pub(crate) const T61_STRING: u8 = 0x14;
pub(crate) const IA5_STRING: u8 = 0x16;
pub(crate) const UTC_TIME: u8 = 0x17;
pub(crate) const GENERALIZED_TIME: u8 = 0x18;
pub(crate) const BMP_STRING: u8 = 0x1e;
pub(crate) const SEQUENCE: u8 = 0x30;
pub(crate) const SET: u8 = 0x31;
pub(crate) const CONTEXT_0: u8 = 0xa0;
pub(crate) const CONTEXT_3: u8 = 0xa3;

/// What was wrong with the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed(pub(crate) &'static str);

pub(crate) type Result<T> = std::result::Result<T, Malformed>;

const TRUNCATED: Malformed = Malformed("an element is cut short");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Element<'a> {
    /// The first identifier byte. Longer identifiers match no tag that we look for.
    pub(crate) tag: u8,
    pub(crate) body: &'a [u8],
    pub(crate) raw: &'a [u8],
}

impl<'a> Element<'a> {
    pub(crate) fn children(self) -> Reader<'a> {
        Reader(self.body)
    }
}

/// The elements that remain of a run of bytes.
#[derive(Clone, Debug)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn any(&mut self) -> Result<Element<'a>> {
        let (&tag, mut rest) = self.0.split_first().ok_or(TRUNCATED)?;
        if tag & 0x1f == 0x1f {
            rest = skip_tag_number(rest)?;
        }
        let (length, rest) = read_length(rest)?;
        let (body, rest) = rest.split_at_checked(length).ok_or(TRUNCATED)?;
        let raw = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Ok(Element { tag, body, raw })
    }

    pub(crate) fn take(&mut self, tag: u8) -> Result<Element<'a>> {
        self.optional(tag)?.ok_or(Malformed("an element is missing or has the wrong type"))
    }

    pub(crate) fn optional(&mut self, tag: u8) -> Result<Option<Element<'a>>> {
        (self.0.first() == Some(&tag)).then(|| self.any()).transpose()
    }

    pub(crate) fn sequence(&mut self) -> Result<Reader<'a>> {
        Ok(self.take(SEQUENCE)?.children())
    }

    /// A bit string of whole bytes.
    pub(crate) fn bit_string(&mut self) -> Result<&'a [u8]> {
        match self.take(BIT_STRING)?.body {
            [0, bytes @ ..] => Ok(bytes),
            _ => Err(Malformed("a key or signature is not whole bytes")),
        }
    }

    /// The identifier and the value of an X.509 extension.
    pub(crate) fn extension(&mut self) -> Result<(&'a [u8], &'a [u8])> {
        let mut extension = self.sequence()?;
        let id = extension.take(OID)?.body;
        extension.optional(BOOLEAN)?;
        Ok((id, extension.take(OCTET_STRING)?.body))
    }
}

fn skip_tag_number(bytes: &[u8]) -> Result<&[u8]> {
    let last = bytes.iter().position(|b| b & 0x80 == 0).ok_or(TRUNCATED)?;
    if bytes[0] == 0x80 || bytes[0] < 0x1f || last > 3 {
        return Err(Malformed("a tag is not in its shortest form"));
    }
    Ok(&bytes[last + 1..])
}

fn read_length(bytes: &[u8]) -> Result<(usize, &[u8])> {
    let (&first, rest) = bytes.split_first().ok_or(TRUNCATED)?;
    if first < 0x80 {
        return Ok((first.into(), rest));
    }
    let (digits, rest) = rest.split_at_checked((first & 0x7f).into()).ok_or(TRUNCATED)?;
    match digits {
        [] | [0, ..] | [..0x80] | [_, _, _, _, _, ..] => {
            Err(Malformed("a length is not in its shortest form"))
        }
        _ => Ok((digits.iter().fold(0, |n, &d| n << 8 | usize::from(d)), rest)),
    }
}

/// The envelope that requests and certificates share.
pub(crate) struct Signed<'a> {
    pub(crate) content: Element<'a>,
    pub(crate) algorithm: &'a [u8],
    pub(crate) signature: &'a [u8],
}

impl<'a> Signed<'a> {
    pub(crate) fn read(der: &'a [u8]) -> Result<Self> {
        let mut outer = Reader(der);
        let mut parts = outer.sequence()?;
        if !outer.is_empty() {
            return Err(Malformed("data follows the last element"));
        }
        Ok(Self {
            content: parts.take(SEQUENCE)?,
            algorithm: parts.sequence()?.take(OID)?.body,
            signature: parts.bit_string()?,
        })
    }
}

/// Encodes one element whose contents are `parts`, joined.
pub(crate) fn encode<P: AsRef<[u8]>>(tag: u8, parts: &[P]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.as_ref().len()).sum();
    let mut out = Vec::with_capacity(length + 6);
    out.push(tag);
    let digits = length.to_be_bytes();
    if length < 0x80 {
        out.push(length as u8);
    } else {
        let digits = &digits[length.leading_zeros() as usize / 8..];
        out.push(0x80 | digits.len() as u8);
        out.extend_from_slice(digits);
    }
    for part in parts {
        out.extend_from_slice(part.as_ref());
    }
    out
}

pub(crate) fn sequence<P: AsRef<[u8]>>(parts: &[P]) -> Vec<u8> {
    encode(SEQUENCE, parts)
}

pub(crate) fn oid(id: &[u8]) -> Vec<u8> {
    encode(OID, &[id])
}

/// An INTEGER, from a big-endian number that is not negative.
pub(crate) fn unsigned(number: &[u8]) -> Vec<u8> {
    let digits = &number[number.iter().take_while(|&&byte| byte == 0).count()..];
    let sign: &[u8] = if digits.first().is_none_or(|&top| top >= 0x80) { &[0] } else { &[] };
    encode(INTEGER, &[sign, digits])
}

pub(crate) fn extension(id: &[u8], is_critical: bool, value: &[u8]) -> Vec<u8> {
    let flag: &[u8] = if is_critical { &[BOOLEAN, 1, 0xff] } else { &[] };
    sequence(&[&oid(id), flag, &encode(OCTET_STRING, &[value])])
}

pub(crate) fn bit_string(bytes: &[u8]) -> Vec<u8> {
    encode(BIT_STRING, &[&[0], bytes])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_round_trip_at_each_boundary() {
        for length in [0, 1, 127, 128, 255, 256, 65_535, 65_536] {
            let encoded = encode(OCTET_STRING, &[vec![7; length]]);
            let element = Reader(&encoded).take(OCTET_STRING).unwrap();
            assert_eq!((element.body.len(), element.raw), (length, &encoded[..]));
        }
    }

    #[test]
    fn a_number_loses_its_leading_zeros_and_stays_positive() {
        assert_eq!(unsigned(&[0, 0, 0x7f, 0]), [INTEGER, 2, 0x7f, 0]);
        assert_eq!(unsigned(&[0, 0, 0x80]), [INTEGER, 2, 0, 0x80]);
        assert_eq!(unsigned(&[0, 0]), [INTEGER, 1, 0]);
    }

    #[test]
    fn ber_forms_are_refused() {
        for bytes in [&b"\x30\x80\0\0"[..], b"\x04\x81\x01a", b"\x04\x82\0\x01a", b"\x1f\x0c\x01a"]
        {
            assert!(Reader(bytes).any().is_err(), "{bytes:?}");
        }
    }

    #[test]
    fn a_long_tag_is_skipped_whole() {
        assert_eq!(Reader(b"\x9f\x81\x00\x01a").any().unwrap().body, b"a");
    }
}
