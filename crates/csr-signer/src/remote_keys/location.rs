//! How a key is named: `vault:MOUNT/KEY`, or a PKCS#11 URI of RFC 7512.

use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KeyLocation {
    Vault(VaultPath),
    Pkcs11(ObjectUri),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VaultPath {
    pub(super) mount: String,
    pub(super) name: String,
}

/// What is absent matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ObjectUri {
    pub(super) token: Option<Vec<u8>>,
    pub(super) serial: Option<Vec<u8>>,
    pub(super) model: Option<Vec<u8>>,
    pub(super) manufacturer: Option<Vec<u8>>,
    pub(super) object: Option<Vec<u8>>,
    pub(super) id: Option<Vec<u8>>,
}

impl KeyLocation {
    /// `None` if it has neither scheme. An error never quotes the text, which may hold a PIN.
    pub(crate) fn parse(text: &str) -> Option<Result<Self, String>> {
        match text.split_once(':')? {
            ("vault", path) => Some(vault_path(path).map(Self::Vault)),
            ("pkcs11", path) => Some(object_uri(path).map(Self::Pkcs11)),
            _ => None,
        }
    }
}

/// Whether it can stand in a URL as it is.
pub(super) fn is_plain_path(path: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    path.split('/').all(|part| !matches!(part, "" | "." | "..") && part.bytes().all(is_plain))
}

fn vault_path(path: &str) -> Result<VaultPath, String> {
    let parts = path.rsplit_once('/').filter(|_| is_plain_path(path));
    let (mount, name) = parts.ok_or("write vault:MOUNT/KEY, such as vault:transit/ca")?;
    Ok(VaultPath { mount: mount.into(), name: name.into() })
}

fn object_uri(path: &str) -> Result<ObjectUri, String> {
    if path.contains('?') {
        return Err(
            "give the module with --pkcs11-module and the PIN with --pkcs11-pin-file".into()
        );
    }
    let mut uri = ObjectUri::default();
    for attribute in path.split(';') {
        let (field, value) = match attribute.split_once('=') {
            Some(("type", "private")) => continue,
            Some(("token", value)) => (&mut uri.token, value),
            Some(("serial", value)) => (&mut uri.serial, value),
            Some(("model", value)) => (&mut uri.model, value),
            Some(("manufacturer", value)) => (&mut uri.manufacturer, value),
            Some(("object", value)) => (&mut uri.object, value),
            Some(("id", value)) => (&mut uri.id, value),
            _ => {
                let known = "token, serial, model, manufacturer, object, id and type=private";
                return Err(format!("a pkcs11: URI may hold only {known}"));
            }
        };
        if field.replace(percent_decode_str(value).collect()).is_some() {
            return Err("the pkcs11: URI repeats an attribute".into());
        }
    }
    if uri.token.is_none() && uri.serial.is_none() || uri.object.is_none() && uri.id.is_none() {
        return Err("a pkcs11: URI needs token or serial, and object or id".into());
    }
    Ok(uri)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_may_be_nested_and_a_uri_is_decoded() {
        let path = VaultPath { mount: "team/transit".into(), name: "ca".into() };
        assert_eq!(KeyLocation::parse("vault:team/transit/ca"), Some(Ok(KeyLocation::Vault(path))));
        let uri =
            ObjectUri { token: Some(b"a b".into()), id: Some(vec![0, 255]), ..Default::default() };
        let parsed = KeyLocation::parse("pkcs11:token=a%20b;id=%00%ff;type=private");
        assert_eq!(parsed, Some(Ok(KeyLocation::Pkcs11(uri))));
        assert_eq!(KeyLocation::parse("/etc/vault:ca.key"), None);
    }

    #[test]
    fn a_mistake_is_refused_without_being_repeated() {
        for text in [
            "vault:s3cret",
            "vault:transit/../s3cret",
            "vault:transit/ca?s3cret",
            "pkcs11:object=s3cret",
            "pkcs11:token=a;token=s3cret;id=1",
            "pkcs11:token=a;object=b;pin-value=s3cret",
            "pkcs11:token=a;object=b?pin-value=s3cret",
        ] {
            assert!(!KeyLocation::parse(text).unwrap().unwrap_err().contains("s3cret"), "{text}");
        }
    }
}
