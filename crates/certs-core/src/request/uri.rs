//! Rewrites a URI as the stock signer does, which parses and prints it with Go's `net/url`.
//!
//! The API server has already refused what that parser cannot read.

/// Punctuation that is printed as it is, besides `-_.~`.
const IN_USER: &[u8] = b"$&+,;=";
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";
/// Punctuation that alone gives no cause to rewrite a path or a fragment.
const TOLERATED: &[u8] = b"!'()*[]%";

pub(super) fn normalize(uri: &str) -> String {
    let (uri, fragment) = uri.split_once('#').unwrap_or((uri, ""));
    let (scheme, rest) = uri.split_at(scheme_length(uri));
    let (rest, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
    let mut out = scheme.to_ascii_lowercase();
    if scheme.is_empty() || rest.starts_with('/') {
        push_hierarchy(&mut out, rest);
    } else {
        out.push_str(rest);
    }
    out.push_str(query);
    if !fragment.is_empty() {
        out.push('#');
        out.push_str(&repair(fragment, IN_FRAGMENT));
    }
    out
}

/// The length of the scheme with its colon, or zero.
fn scheme_length(uri: &str) -> usize {
    let Some((scheme, _)) = uri.split_once(':') else {
        return 0;
    };
    let valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b));
    if valid { scheme.len() + 1 } else { 0 }
}

fn push_hierarchy(out: &mut String, rest: &str) {
    let mut path = rest;
    if let Some(rest) = rest.strip_prefix("//")
        && !(out.is_empty() && rest.starts_with('/'))
    {
        let authority;
        (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if !rest.is_empty() {
            out.push_str("//");
        }
        push_authority(out, authority);
    }
    let path = repair(path, IN_PATH);
    if out.is_empty() && path.split('/').next().is_some_and(|first| first.contains(':')) {
        out.push_str("./");
    }
    out.push_str(&path);
}

fn push_authority(out: &mut String, authority: &str) {
    let mut host = authority;
    if let Some((user, rest)) = authority.rsplit_once('@') {
        let parts: Vec<_> = user.splitn(2, ':').map(|part| escape_afresh(part, IN_USER)).collect();
        out.push_str(&parts.join(":"));
        out.push('@');
        host = rest;
    }
    out.push_str(&escape_afresh(host, IN_HOST));
}

fn is_plain(byte: u8, punctuation: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || punctuation.contains(&byte)
}

/// Keeps text that is acceptably escaped as it was written.
fn repair(text: &str, punctuation: &[u8]) -> String {
    if text.bytes().all(|b| is_plain(b, punctuation) || TOLERATED.contains(&b)) {
        text.to_owned()
    } else {
        escape_afresh(text, punctuation)
    }
}

fn escape_afresh(text: &str, punctuation: &[u8]) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let Some((byte, after)) = next_byte(rest) {
        if is_plain(byte, punctuation) {
            out.push(byte.into());
        } else {
            out.push_str(&format!("%{byte:02X}"));
        }
        rest = after;
    }
    out
}

fn next_byte(text: &[u8]) -> Option<(u8, &[u8])> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    if let [b'%', high, low, rest @ ..] = text
        && let (Some(high), Some(low)) = (digit(high), digit(low))
    {
        return Some(((high << 4 | low) as u8, rest));
    }
    text.split_first().map(|(&byte, rest)| (byte, rest))
}

#[cfg(test)]
mod tests {
    use super::normalize;

    #[test]
    fn uris_come_out_as_go_prints_them() {
        for (given, issued) in [
            ("spiffe://example.org/ns/a/sa/b", "spiffe://example.org/ns/a/sa/b"),
            ("HTTPS://Example.com/a b", "https://Example.com/a%20b"),
            ("https://h/%7e(x)", "https://h/%7e(x)"),
            ("https://h/%7e(x) ", "https://h/~%28x%29%20"),
            ("https://h?a b#", "https://h?a b"),
            ("https://u!:p:@h/#a b!", "https://u%21:p%3A@h/#a%20b!"),
            ("URN:a b", "urn:a b"),
            ("file:///etc", "file:///etc"),
            ("a://", "a:"),
            ("a%3Ab c", "./a:b%20c"),
        ] {
            assert_eq!(normalize(given), issued);
        }
    }
}
