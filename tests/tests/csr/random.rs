//! Seeded requests with the oddities that ordinary libraries refuse to write.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use purser_tests::certs::requests::{CLIENT, Draft, KUBELET_CLIENT, KUBELET_SERVING};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const UTF8: u8 = 0x0c;
const TEXTS: [&str; 12] = [
    "",
    "a",
    "dev",
    "a*b",
    "R&D",
    "Zürich",
    "it's (1), x=y?",
    "under_score",
    "開発",
    "12 34",
    "a\0b",
    "system:nodes",
];
/// No path begins with an escaped slash: both signers then write a URI that the API server refuses.
const URI_PIECES: [&str; 28] = [
    "a", "B", "/", "/", "//", "?", "#", ":", "@", " ", "%41", "x%2f", "%3A", "!", "*", "(", "'",
    "[", "]", "<", "\"", "^", "~", "$", "=", ";", "+", "|",
];

fn element(tag: u8, body: &[u8]) -> Vec<u8> {
    let [high, low] = u16::try_from(body.len()).unwrap().to_be_bytes();
    let length: &[u8] = match body.len() {
        ..0x80 => &[low],
        0x80..0x100 => &[0x81, low],
        _ => &[0x82, high, low],
    };
    [&[tag], length, body].concat()
}

fn pair(oid: &[u8], rest: &[u8]) -> Vec<u8> {
    element(SEQUENCE, &[&element(0x06, oid), rest].concat())
}

pub struct Generator {
    random: StdRng,
    key: EcdsaKeyPair,
    /// An older Go passes a T61String's bytes on, and does not read them as Latin-1.
    any_t61: bool,
}

impl Generator {
    pub fn new(seed: u64, any_t61: bool) -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
        Self { random: StdRng::seed_from_u64(seed), key, any_t61 }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn some<T>(&mut self, most: usize, mut one: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.random_range(0..=most)).map(|_| one(self)).collect()
    }

    pub fn draft(&mut self) -> Draft {
        let signer = self.pick(&[CLIENT, CLIENT, CLIENT, KUBELET_CLIENT, KUBELET_SERVING]);
        // Kubelet requests get fewer oddities, or hardly any would be issued.
        let (attributes, names) = match signer {
            CLIENT => (6, 4),
            KUBELET_CLIENT => (1, 1),
            _ => (1, 2),
        };
        let mut subject = Vec::new();
        if signer != CLIENT {
            let name = self.pick(&["system:node:a", "system:node:a", "system:node:", "node"]);
            for (arc, text) in [(10, "system:nodes"), (3, name)] {
                subject
                    .extend(element(SET, &pair(&[0x55, 4, arc], &element(UTF8, text.as_bytes()))));
            }
        }
        subject.extend(self.some(attributes, Self::attribute_set).concat());
        let names = self.some(names, Self::alt_name).concat();
        Draft {
            usages: self.usages(signer),
            seconds: self.pick(&[
                None,
                None,
                Some(600),
                Some(28_799),
                Some(28_800),
                Some(i32::MAX),
            ]),
            ..Draft::new(signer, self.sign(&subject, &names))
        }
    }

    fn usages(&mut self, signer: &str) -> Vec<String> {
        let serving = if signer == KUBELET_SERVING { 0.95 } else { 0.05 };
        let chances = [
            ("key encipherment", 0.5),
            ("server auth", serving),
            ("client auth", 1.0 - serving),
            ("digital signature", 0.9),
            ("signing", 0.02),
            ("cert sign", 0.02),
        ];
        let chosen = chances.into_iter().filter(|&(_, chance)| self.random.random_bool(chance));
        chosen.map(|(usage, _)| usage.to_owned()).collect()
    }

    fn attribute_set(&mut self) -> Vec<u8> {
        let mut members = self.some(2, |this| {
            let arc = this.pick(&[3, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 11, 11, 12, 17]);
            pair(&[0x55, 4, arc], &this.text())
        });
        members.sort();
        element(SET, &members.concat())
    }

    fn text(&mut self) -> Vec<u8> {
        let text = self.pick(&TEXTS).repeat(self.pick(&[1, 1, 1, 1, 20]));
        match self.random.random_range(0..10) {
            0 => element(0x1e, &text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
            1 if self.any_t61 || text.is_ascii() => element(0x14, text.as_bytes()),
            2 => element(self.pick(&[0x1a, 0x1b, 0x1c, 0x04, 0x80]), b"system:masters"),
            3 if text.is_ascii() => element(0x16, text.as_bytes()),
            4 => element(0x13, self.pick(&["a*b", "R&D", "plain"]).as_bytes()),
            5 => element(0x12, b"12 34"),
            _ => element(UTF8, text.as_bytes()),
        }
    }

    fn alt_name(&mut self) -> Vec<u8> {
        let address: [u8; 16] = self.random.random();
        match self.random.random_range(0..10) {
            0 | 1 => {
                element(0x82, self.pick(&["a.example.com", "*.B.com", "", "a b", "a."]).as_bytes())
            }
            2 => element(0x81, self.pick(&["a@example.com", "no-at-sign"]).as_bytes()),
            3 => element(0x87, &address[..self.pick(&[4, 16])]),
            4 => element(0x87, &[&[0; 10][..], &[0xff; 2], &address[..4]].concat()),
            5 => element(self.pick(&[0x88, 0xa2, 0x02]), b"\x16\x01a"),
            _ => {
                let starts =
                    ["HTTPS://Host/", "a://u!:%41@h:1/", "urn:", "a:/", "/", "x://[::1]/", ""];
                let rest = self.some(5, |this| this.pick(&URI_PIECES)).concat();
                element(0x86, (self.pick(&starts).to_owned() + &rest).as_bytes())
            }
        }
    }

    fn sign(&mut self, subject: &[u8], names: &[u8]) -> String {
        let mut extensions = pair(b"\x55\x1d\x11", &element(0x04, &element(SEQUENCE, names)));
        if self.random.random_bool(0.2) {
            extensions.extend(pair(b"\x55\x1d\x13", &element(0x04, b"\x30\x03\x01\x01\xff")));
        }
        let request = element(SET, &element(SEQUENCE, &extensions));
        let attributes = element(0xa0, &pair(b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x0e", &request));
        let key = self.key.public_key().as_der().unwrap();
        let fields = [&b"\x02\x01\0"[..], &element(SEQUENCE, subject), key.as_ref(), &attributes];
        let content = element(SEQUENCE, &fields.concat());
        let signature = self.key.sign(&SystemRandom::new(), &content).unwrap();
        let signature = element(0x03, &[&[0], signature.as_ref()].concat());
        let algorithm = pair(b"\x2a\x86\x48\xce\x3d\x04\x03\x02", &[]);
        let der = element(SEQUENCE, &[content, algorithm, signature].concat());
        pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der))
    }
}
