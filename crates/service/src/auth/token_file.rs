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
        // The CSV reader also ends a record at a lone CR, so that must end a line here.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
        let (lines, numbers): (String, Vec<u32>) = lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| (format!("{line}\n"), number))
            .unzip();
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(lines.as_bytes());
        let mut tokens = HashMap::new();
        for (record, number) in reader.into_records().zip(numbers) {
            let record = record.map_err(|_| format!("line {number}: {EXPECTED}"))?;
            let fields = Vec::from_iter(record.iter().map(str::trim));
            // kube-apiserver would refuse such a line, and a guess could grant the wrong rights.
            if record.as_slice().contains('\n')
                || fields.iter().take(3).any(|it| it.starts_with('"'))
            {
                return Err(format!(
                    "line {number}: a quote is not closed, or has a space before it"
                ));
            }
            let (token, name, uid, groups) = match fields[..] {
                _ if fields.iter().all(|field| field.is_empty()) => {
                    continue;
                }
                // A spreadsheet's heading must not become a token that anyone can guess.
                [token, ..] if token.eq_ignore_ascii_case("token") => continue,

                [token, name, uid, ref groups @ ..] if is_token(token) && !name.is_empty() => {
                    (token, name, uid, groups)
                }
                _ => return Err(format!("line {number}: {EXPECTED}")),
            };
            let identity = Identity {
                proof: Proof::TokenFile,
                name: name.into(),
                uid: Some(uid.into()),
                // Groups come last, so they are all the rest, whether quoted or not.
                groups: (groups
                    .iter()
                    .flat_map(|field| field.split(','))
                    .map(|group| group.trim_matches(['"', ' ', '\t'])))
                .filter(|group| !group.is_empty())
                .map(str::to_owned)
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
    fn any_line_end_parts_two_users() {
        for end in ["\n", "\r\n", "\r"] {
            let tokens = Tokens::parse(&format!("# ours{end}a,alice,1,x{end}b,bob,2,y")).unwrap();
            assert_eq!(["a", "b"].map(|it| tokens.find(it).unwrap().groups.join(",")), ["x", "y"]);
        }
    }

    #[test]
    fn a_quoted_user_keeps_its_commas() {
        let tokens = Tokens::parse(r#"tok,"cn=alice,ou=dev",1001,"readers""#).unwrap();
        let alice = tokens.find("tok").unwrap();
        assert_eq!((&*alice.name, alice.uid.as_deref()), ("cn=alice,ou=dev", Some("1001")));
        assert_eq!(alice.groups, ["readers"]);
    }

    #[test]
    fn a_mistake_names_its_line_and_no_token() {
        for (text, expected) in [
            ("a,b,c\ns3cret,user", "line 2: expected"),
            ("s3cret;user;1;\"a,b,c\"", "line 1: expected"),
            ("s3cret, \"cn=a,ou=b\",1", "line 1: a quote"),
            ("s3cret,\"a,1,b", "line 1: a quote"),
            ("s3cret,,1", "line 1: expected"),
            ("s3cret,a,1\n\ns3cret,b,2", "line 3: repeats"),
        ] {
            let error = Tokens::parse(text).unwrap_err();
            assert!(error.starts_with(expected) && !error.contains("s3cret"), "{error}");
        }
    }
}
