//! Name templates such as `{serviceAccount}.{namespace}.svc`. A template matches a whole name.

use std::fmt;

use purser_kubernetes_core::{is_dns_label, is_dns_name};

/// Stands for any one DNS label.
pub(super) const ANY: &str = "any";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Variable(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Template(Vec<Part>);

impl Template {
    pub(super) fn parse(text: &str, variables: &[&'static str]) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a { is not closed")?;
            let known = variables
                .iter()
                .find(|&&known| known == name)
                .ok_or_else(|| format!("the only variables are {{{}}}", variables.join("}, {")))?;
            // With "{a}-{b}", the pairs ("x-y", "z") and ("x", "y-z") would share a name.
            if !parts.is_empty() && before.chars().all(|c| c.is_alphanumeric() || c == '-') {
                return Err("put a dot or a slash between variables, to tell them apart".into());
            }
            parts.extend([Part::Text(before.to_owned()), Part::Variable(known)]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        let template = Self(parts);
        if template.fill(&|_| Some("x")).is_some_and(|sample| sample.contains(['}', '*'])) {
            return Err("it holds a * or a stray }".into());
        }
        if template.count(ANY) > 1 {
            return Err("{any} may stand only once".into());
        }
        Ok(template)
    }

    /// A template for DNS names, which are compared in lower case.
    pub(super) fn parse_host(text: &str, variables: &[&'static str]) -> Result<Self, String> {
        let mut template = Self::parse(text, variables)?;
        for part in &mut template.0 {
            if let Part::Text(text) = part {
                text.make_ascii_lowercase();
            }
        }
        match template.fill(&|_| Some("x")) {
            Some(sample) if is_dns_name(&sample) => Ok(template),
            _ => Err("it does not spell a DNS name".into()),
        }
    }

    pub(super) fn count(&self, variable: &'static str) -> usize {
        self.0.iter().filter(|&part| *part == Part::Variable(variable)).count()
    }

    pub(super) fn fill<'v>(&self, value: &impl Fn(&str) -> Option<&'v str>) -> Option<String> {
        fill(&self.0, value)
    }

    /// What `variable` must be for the template to spell `name`.
    pub(super) fn capture<'n, 'v>(
        &self,
        name: &'n str,
        variable: &'static str,
        value: &impl Fn(&str) -> Option<&'v str>,
    ) -> Option<&'n str> {
        let at = self.0.iter().position(|part| *part == Part::Variable(variable))?;
        let (before, after) = (fill(&self.0[..at], value)?, fill(&self.0[at + 1..], value)?);
        name.strip_prefix(&before)?.strip_suffix(&after)
    }

    /// A template that uses a variable with no value matches nothing.
    pub(super) fn matches<'v>(&self, name: &str, value: &impl Fn(&str) -> Option<&'v str>) -> bool {
        if self.count(ANY) > 0 {
            self.capture(name, ANY, value).is_some_and(is_dns_label)
        } else {
            self.fill(value).is_some_and(|filled| filled == name)
        }
    }

    /// The template with the known values put in.
    pub(super) fn show<'v>(&self, value: &impl Fn(&str) -> Option<&'v str>) -> String {
        let show = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Variable(name) => {
                value(name).map_or_else(|| format!("{{{name}}}"), str::to_owned)
            }
        };
        self.0.iter().map(show).collect()
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(&|_| None))
    }
}

fn fill<'v>(parts: &[Part], value: &impl Fn(&str) -> Option<&'v str>) -> Option<String> {
    let pieces = parts.iter().map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::Variable(name) => value(name),
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARIABLES: &[&str] = &["team", "unset", ANY];

    fn matches(template: &str, name: &str) -> bool {
        let template = Template::parse_host(template, VARIABLES).unwrap();
        template.matches(name, &|variable| (variable == "team").then_some("a"))
    }

    #[test]
    fn a_template_is_anchored_at_both_ends() {
        assert!(matches("{team}.Example.com", "a.example.com"));
        for name in ["auth.example.com", "b.a.example.com", "a.example.com.test", "a.exampleXcom"] {
            assert!(!matches("{team}.example.com", name), "{name}");
        }
        assert!(!matches("x{unset}.example.com", "x.example.com"));
    }

    #[test]
    fn any_is_exactly_one_label() {
        assert!(matches("{any}.{team}.svc", "web.a.svc"));
        for name in [".a.svc", "*.a.svc", "x.y.a.svc", "web.b.svc", "a.svc"] {
            assert!(!matches("{any}.{team}.svc", name), "{name}");
        }
    }

    #[test]
    fn doubtful_templates_are_refused() {
        for text in [
            "",
            "{team",
            "team}",
            "{teem}",
            "*.a",
            "{team}-{any}",
            "{any}.{any}",
            "a..b",
            "{{team}}",
        ] {
            assert!(Template::parse_host(text, VARIABLES).is_err(), "{text}");
        }
    }
}
