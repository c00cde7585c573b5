//! The outcome of rules, in a form that serves both deciding and explaining.

/// One rule, applied to one request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// A stable name, such as `organization`.
    pub rule: &'static str,
    /// What was found.
    pub detail: String,
    /// What would make the rule pass. A rule that passed has none.
    pub remedy: Option<String>,
}

impl Check {
    pub fn pass(rule: &'static str, detail: impl Into<String>) -> Self {
        Self { rule, detail: detail.into(), remedy: None }
    }

    pub fn fail(rule: &'static str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { rule, detail: detail.into(), remedy: Some(remedy.into()) }
    }

    pub fn passed(&self) -> bool {
        self.remedy.is_none()
    }
}

/// Rules in the order in which they were applied. A failure does not stop later ones, so that a
/// person learns of everything at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checks(Vec<Check>);

impl Checks {
    pub fn push(&mut self, check: Check) {
        self.0.push(check);
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Check> {
        self.0.iter()
    }

    pub fn first_failure(&self) -> Option<&Check> {
        self.iter().find(|check| !check.passed())
    }
}

impl FromIterator<Check> for Checks {
    fn from_iter<I: IntoIterator<Item = Check>>(checks: I) -> Self {
        Self(checks.into_iter().collect())
    }
}

/// A requester's text, made fit for a message: quoted, escaped and cut to a bounded length.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(128) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::quote;

    #[test]
    fn quoted_text_is_short_and_on_one_line() {
        assert_eq!(quote("a\n\x1b[0m"), r#""a\n\u{1b}[0m""#);
        assert_eq!(quote(&"é".repeat(1000)), format!("\"{}\"...", "é".repeat(128)));
    }
}
