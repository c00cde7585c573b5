//! Subject alternative names.

use std::net::IpAddr;

use super::uri;
use crate::encoding::der::{self, Malformed, Reader};

const EMAIL: u8 = 0x81;
const DNS: u8 = 0x82;
const URI: u8 = 0x86;
const IP: u8 = 0x87;

/// The four kinds of name that survive signing, in the form in which they are issued.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AltNames {
    pub dns: Vec<String>,
    pub emails: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub uris: Vec<String>,
}

impl AltNames {
    pub(crate) fn decode(extension: &[u8]) -> der::Result<Self> {
        let mut names = Self::default();
        let mut list = Reader(extension).sequence()?;
        while !list.is_empty() {
            let name = list.any()?;
            match name.tag {
                DNS => names.dns.push(ascii(name.body)?.to_owned()),
                EMAIL => names.emails.push(ascii(name.body)?.to_owned()),
                URI => names.uris.push(uri::normalize(ascii(name.body)?)),
                IP => names.addresses.push(address(name.body)?),
                _ => {}
            }
        }
        Ok(names)
    }

    pub(crate) fn len(&self) -> usize {
        self.dns.len() + self.emails.len() + self.addresses.len() + self.uris.len()
    }

    /// The extension's value, unless there are no names.
    pub(crate) fn encode(&self) -> Option<Vec<u8>> {
        let mut list = Vec::with_capacity(self.len());
        list.extend(self.dns.iter().map(|name| der::encode(DNS, &[name])));
        list.extend(self.emails.iter().map(|name| der::encode(EMAIL, &[name])));
        list.extend(self.addresses.iter().map(|address| match address {
            IpAddr::V4(address) => der::encode(IP, &[address.octets()]),
            IpAddr::V6(address) => der::encode(IP, &[address.octets()]),
        }));
        list.extend(self.uris.iter().map(|name| der::encode(URI, &[name])));
        (!list.is_empty()).then(|| der::sequence(&list))
    }

    /// Each name as OpenSSL prints it, such as `DNS:example.com`.
    pub fn labelled(&self) -> impl Iterator<Item = String> {
        (self.dns.iter().map(|name| format!("DNS:{name}")))
            .chain(self.emails.iter().map(|name| format!("email:{name}")))
            .chain(self.addresses.iter().map(|address| format!("IP:{address}")))
            .chain(self.uris.iter().map(|name| format!("URI:{name}")))
    }
}

fn ascii(bytes: &[u8]) -> der::Result<&str> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.is_ascii());
    text.ok_or(Malformed("an alternative name is not ASCII"))
}

fn address(bytes: &[u8]) -> der::Result<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let either = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    let address = either.map_err(|_| Malformed("an IP address has the wrong length"))?;
    Ok(address.to_canonical())
}
