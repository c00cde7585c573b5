//! A view's address, and the links that lead on from it.

use std::collections::BTreeMap;

use maud::{Markup, html};

const DEFAULT_SINCE: &str = "24h";
/// The value of `since` that means all that is kept.
pub(super) const ALL: &str = "all";

#[derive(Clone)]
pub(super) struct Url {
    pub(super) path: &'static str,
    parameters: BTreeMap<String, String>,
}

impl Url {
    pub(super) fn new(path: &'static str, query: &str) -> Self {
        let mut parameters =
            BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()).into_owned());
        // The first release's name for it.
        if let Some(period) = parameters.remove("period") {
            parameters.entry("since".into()).or_insert(period);
        }
        Self { path, parameters }
    }

    /// An empty value is one too: a policy's engine may be empty.
    pub(super) fn given(&self, name: &str) -> Option<String> {
        self.parameters.get(name).cloned()
    }

    pub(super) fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub(super) fn since(&self) -> &str {
        Some(self.get("since").trim()).filter(|it| !it.is_empty()).unwrap_or(DEFAULT_SINCE)
    }

    /// The first page of this view, with one parameter changed.
    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        let mut url = self.without(&["page"]);
        url.parameters.insert(name.into(), value.into());
        url
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        let mut url = self.clone();
        url.parameters.retain(|name, _| name != "page" && !names.contains(&&**name));
        url
    }

    /// Another view, of the same time range.
    pub(super) fn to(&self, path: &'static str, given: &[(&str, &str)]) -> Self {
        let range =
            ["since", "until"].into_iter().filter_map(|it| Some((it.into(), self.given(it)?)));
        Self {
            path,
            parameters: range
                .chain(given.iter().map(|(name, value)| ((*name).into(), (*value).into())))
                .collect(),
        }
    }

    pub(super) fn href(&self) -> String {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish();
        format!("./{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }

    /// What a form must send to keep this view's parameters.
    pub(super) fn hidden_inputs(&self) -> Markup {
        html! { @for (name, value) in &self.parameters { input type="hidden" name=(name) value=(value); } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_keeps_the_range_and_any_name_stays_a_value() {
        let url = Url::new("policies", "period=1h&q=a&page=2");
        assert_eq!(url.with("sort", "Mean").href(), "./policies?q=a&since=1h&sort=Mean");
        assert_eq!(
            url.to("policy", &[("name", "a&b=#\"")]).href(),
            "./policy?name=a%26b%3D%23%22&since=1h"
        );
    }
}
