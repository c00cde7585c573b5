//! Tokens in the format of kube-apiserver's `--token-auth-file`.

use std::collections::HashMap;
use std::sync::Arc;

use super::identity::{Identity, Proof, fingerprint};

const EXPECTED: &str =
    r#"expected token,user,uid,"group,group", with a token of ASCII letters, digits and -._~+/="#;

#[derive(Debug)]
pub(super) struct Tokens(HashMap<[u8; 32], Arc<Identity>>);

impl Tokens {
    /// An error names the line, and never quotes it.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut tokens = HashMap::new();
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            // Groups come last, so whether they are quoted or not, they are all the rest.
            let fields: Vec<_> =
                line.split(',').map(|field| field.trim().trim_matches('"').trim()).collect();
            let (token, name, rest) = match fields[..] {
                _ if line.starts_with('#') || fields.iter().all(|field| field.is_empty()) => {
                    continue;
                }
                // A spreadsheet's heading must not become a token that anyone can guess.
                [token, ..] if token.eq_ignore_ascii_case("token") => continue,
                [token, name, uid, ref groups @ ..] if is_token(token) && !name.is_empty() => {
                    (token, name, (uid, groups))
                }
                _ => return Err(format!("line {number}: {EXPECTED}")),
            };
            let identity = Identity {
                proof: Proof::TokenFile,
                name: name.into(),
                uid: Some(rest.0.into()),
                groups: rest
                    .1
                    .iter()
                    .filter(|group| !group.is_empty())
                    .map(ToString::to_string)
                    .collect(),
                extra: None,
            };
            if tokens.insert(fingerprint(token), Arc::new(identity)).is_some() {
                return Err(format!("line {number}: repeats an earlier token"));
            }
        }
        Ok(Self(tokens))
    }

    pub(super) fn find(&self, token: &str) -> Option<Arc<Identity>> {
        self.0.get(&fingerprint(token)).cloned()
    }
}

/// RFC 6750's alphabet. It also keeps a line with other separators from being misread.
fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_as_people_write_it() {
        let text = "# ours\nToken,User,UID,Groups\n\n s3cret , kyverno ,1, \"purser:report, purser:read\" \n,,,\n\"other\",\"ci\",\"\"\n";
        let tokens = Tokens::parse(text).unwrap();
        assert_eq!(tokens.find("s3cret").unwrap().groups, ["purser:report", "purser:read"]);
        assert_eq!(tokens.find("other").unwrap().name, "ci");
        assert!(tokens.find("Token").is_none() && tokens.find("").is_none());
    }

    #[test]
    fn a_mistake_names_its_line_and_no_token() {
        for (text, expected) in [
            ("a,b,c\ns3cret,user", "line 2: expected"),
            ("s3cret;user;1;\"a,b,c\"", "line 1: expected"),
            ("s3cret,,1", "line 1: expected"),
            ("s3cret,a,1\n\ns3cret,b,2", "line 3: repeats"),
        ] {
            let error = Tokens::parse(text).unwrap_err();
            assert!(error.starts_with(expected) && !error.contains("s3cret"), "{error}");
        }
    }
}
