//! The values of `spec.usages`, and the extensions that they become.

use std::fmt;

use crate::encoding::der;

/// One of the usages that the certificates API knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage(u8);

enum Effect {
    /// A bit of the key usage extension.
    Bit(u8),
    /// An extended key usage.
    Purpose(&'static [u8]),
}
use Effect::{Bit, Purpose};

/// Purposes stand in the order in which the stock signer writes them.
const USAGES: [(&str, Effect); 23] = [
    ("digital signature", Bit(0)),
    ("key encipherment", Bit(2)),
    ("any", Purpose(b"\x55\x1d\x25\x00")),
    ("server auth", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x01")),
    ("client auth", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x02")),
    ("code signing", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x03")),
    ("email protection", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x04")),
    ("s/mime", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x04")),
    ("ipsec end system", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x05")),
    ("ipsec tunnel", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x06")),
    ("ipsec user", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x07")),
    ("timestamping", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x08")),
    ("ocsp signing", Purpose(b"\x2b\x06\x01\x05\x05\x07\x03\x09")),
    ("microsoft sgc", Purpose(b"\x2b\x06\x01\x04\x01\x82\x37\x0a\x03\x03")),
    ("netscape sgc", Purpose(b"\x60\x86\x48\x01\x86\xf8\x42\x04\x01")),
    ("signing", Bit(0)),
    ("content commitment", Bit(1)),
    ("data encipherment", Bit(3)),
    ("key agreement", Bit(4)),
    ("cert sign", Bit(5)),
    ("crl sign", Bit(6)),
    ("encipher only", Bit(7)),
    ("decipher only", Bit(8)),
];

impl Usage {
    pub const DIGITAL_SIGNATURE: Self = Self(0);
    pub const KEY_ENCIPHERMENT: Self = Self(1);
    pub const SERVER_AUTH: Self = Self(3);
    pub const CLIENT_AUTH: Self = Self(4);

    pub fn from_name(name: &str) -> Option<Self> {
        (0..USAGES.len() as u8).map(Self).find(|usage| usage.name() == name)
    }

    pub fn name(self) -> &'static str {
        USAGES[usize::from(self.0)].0
    }

    /// Whether its holder could speak for the CA.
    pub(crate) fn is_ca_right(self) -> bool {
        matches!(self.name(), "cert sign" | "crl sign" | "ocsp signing")
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn effects(usages: &[Usage]) -> impl Iterator<Item = &'static Effect> {
    let wanted = USAGES.iter().zip(0..).filter(|(_, index)| usages.contains(&Usage(*index)));
    wanted.map(|((_, effect), _)| effect)
}

/// The value of the key usage extension, unless it would be empty.
pub(crate) fn key_usage(usages: &[Usage]) -> Option<Vec<u8>> {
    let bits = effects(usages).fold(0u16, |bits, effect| match effect {
        Bit(bit) => bits | 0x8000 >> bit,
        Purpose(_) => bits,
    });
    let unused = (bits.trailing_zeros() % 8) as u8;
    match bits.to_be_bytes() {
        [0, 0] => None,
        [high, 0] => Some(der::encode(der::BIT_STRING, &[[unused, high]])),
        [high, low] => Some(der::encode(der::BIT_STRING, &[[unused, high, low]])),
    }
}

/// The value of the extended key usage extension, unless it would be empty.
pub(crate) fn extended_key_usage(usages: &[Usage]) -> Option<Vec<u8>> {
    let mut purposes: Vec<_> = effects(usages)
        .filter_map(|effect| match effect {
            Purpose(id) => Some(der::oid(id)),
            Bit(_) => None,
        })
        .collect();
    purposes.dedup();
    (!purposes.is_empty()).then(|| der::sequence(&purposes))
}

#[cfg(test)]
mod tests {
    use x509_cert::der::Decode;
    use x509_cert::ext::pkix::{ExtendedKeyUsage, KeyUsage, KeyUsages};

    use super::*;
    use crate::testing::usages;

    #[test]
    fn the_constants_name_the_right_rows() {
        let constants = [
            Usage::DIGITAL_SIGNATURE,
            Usage::KEY_ENCIPHERMENT,
            Usage::SERVER_AUTH,
            Usage::CLIENT_AUTH,
        ];
        assert_eq!(usages("digital signature,key encipherment,server auth,client auth"), constants);
    }

    #[test]
    fn key_usage_spans_two_bytes_only_when_it_must() {
        assert_eq!(key_usage(&usages("signing,key encipherment")).unwrap(), b"\x03\x02\x05\xa0");
        let wide = key_usage(&usages("key agreement,decipher only")).unwrap();
        let expected = KeyUsages::KeyAgreement | KeyUsages::DecipherOnly;
        assert_eq!(KeyUsage::from_der(&wide).unwrap().0, expected);
        assert_eq!(key_usage(&usages("client auth")), None);
    }

    #[test]
    fn purposes_are_sorted_and_synonyms_merge() {
        let asked = usages("netscape sgc,s/mime,microsoft sgc,email protection,server auth");
        let found = ExtendedKeyUsage::from_der(&extended_key_usage(&asked).unwrap()).unwrap();
        assert_eq!(
            found.0.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "1.3.6.1.5.5.7.3.1",
                "1.3.6.1.5.5.7.3.4",
                "1.3.6.1.4.1.311.10.3.3",
                "2.16.840.1.113730.4.1"
            ]
        );
    }
}
