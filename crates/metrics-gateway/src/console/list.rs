//! Tables: the first few rows for a card, or all of them with search, sorting and paging.

use std::cmp::Ordering;

use maud::{Markup, html};
use prost_types::Timestamp;
use purser_api_helpers::printable;

use super::parts::{count, time};
use super::url::Url;

pub(super) const CARD_ROWS: usize = 8;
pub(super) const PAGE_ROWS: usize = 50;

pub(super) struct Cell {
    /// What is searched and sorted.
    text: String,
    /// Sorts before the text does.
    number: f64,
    link: Option<Url>,
    detail: String,
    /// Shown in place of the text.
    markup: Option<Markup>,
}

pub(super) struct Table<const N: usize> {
    /// One that begins with `>` is of numbers: they align right, and sort largest first.
    pub(super) headings: [&'static str; N],
    pub(super) rows: Vec<[Cell; N]>,
    pub(super) if_empty: &'static str,
}

impl Cell {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            number: f64::MIN,
            link: None,
            detail: String::new(),
            markup: None,
        }
    }

    pub(super) fn number(number: f64, text: impl Into<String>) -> Self {
        Self { number, ..Self::text(text) }
    }

    pub(super) fn time(at: Option<Timestamp>) -> Self {
        Self::number(at.map_or(f64::MIN, |it| it.seconds as f64), "").drawn(time(at))
    }

    pub(super) fn linked(self, link: Url) -> Self {
        Self { link: Some(link).filter(|_| !self.text.is_empty()), ..self }
    }

    pub(super) fn detailed(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub(super) fn drawn(self, markup: Markup) -> Self {
        Self { markup: Some(markup), ..self }
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.number.total_cmp(&other.number).then_with(|| self.text.cmp(&other.text))
    }

    fn render(&self) -> Markup {
        html! {
            @match (&self.markup, &self.link) {
                (Some(markup), _) => (markup),
                (None, Some(link)) => a href=(link.href()) { (printable(&self.text)) },
                (None, None) => (printable(&self.text)),
            }
            @if !self.detail.is_empty() { div.detail { (printable(&self.detail)) } }
        }
    }
}

impl<const N: usize> Table<N> {
    /// `sort` is a heading, with `-` before it for the largest first.
    pub(super) fn sorted(mut self, sort: &str) -> Self {
        if let Some(column) =
            self.headings.iter().position(|it| name(it) == sort.trim_start_matches('-'))
        {
            let order = |it: Ordering| if sort.starts_with('-') { it.reverse() } else { it };
            self.rows.sort_by(|one, other| order(one[column].compare(&other[column])));
        }
        self
    }

    /// The first rows, and a link to the view that has them all.
    pub(super) fn first_rows(mut self, all: &Url, what: &str) -> Markup {
        let more = self.rows.drain(CARD_ROWS.min(self.rows.len())..).len();
        html! {
            (self.render(|_| None))
            p.more { a href=(all.href()) { @if more > 0 { "and " (count(more as u64)) " more " (what) } @else { "All " (what) } } }
        }
    }

    /// The page that the URL's `q`, `sort` and `page` choose.
    pub(super) fn browse(mut self, url: &Url, default_sort: &str) -> Markup {
        let wanted = url.get("q").to_lowercase();
        let has = |row: &[Cell; N], word| {
            row.iter()
                .flat_map(|it| [&it.text, &it.detail])
                .any(|it| it.to_lowercase().contains(word))
        };
        if !(wanted.trim().is_empty() || self.rows.is_empty()) {
            self.rows.retain(|row| wanted.split_whitespace().all(|word| has(row, word)));
            self.if_empty = "Nothing matches the search.";
        }
        let (sort, total) = (url.given("sort").unwrap_or(default_sort.into()), self.rows.len());
        let pages = total.div_ceil(PAGE_ROWS).max(1);
        let page = url.get("page").parse().unwrap_or(1).clamp(1, pages);
        self = self.sorted(&sort);
        self.rows = self.rows.into_iter().skip((page - 1) * PAGE_ROWS).take(PAGE_ROWS).collect();
        let sorting = |heading: &str| {
            let [rising, falling] = ["", "-"].map(|sign| format!("{sign}{}", name(heading)));
            let next = if sort == rising || sort != falling && heading.starts_with('>') {
                &falling
            } else {
                &rising
            };
            let current = [(&rising, "ascending"), (&falling, "descending")]
                .into_iter()
                .find(|it| *it.0 == sort);
            Some((url.with("sort", next), current.map(|it| it.1)))
        };
        let turn = |to: usize| (1..=pages).contains(&to).then(|| url.with("page", &to.to_string()));
        html! {
            (search(url, total))
            (self.render(sorting))
            @if pages > 1 { (pager([("Previous", turn(page - 1)), ("Next", turn(page + 1))], &format!("Page {page} of {pages}"))) }
        }
    }

    /// `sorting` gives a heading's link, and its direction if the rows are sorted by it.
    pub(super) fn render(
        &self,
        sorting: impl Fn(&str) -> Option<(Url, Option<&'static str>)>,
    ) -> Markup {
        let class = |heading: &str| heading.starts_with('>').then_some("number");
        html! {
            @if self.rows.is_empty() { p.empty { (self.if_empty) } } @else {
                table {
                    thead { tr { @for heading in self.headings {
                        @match sorting(heading) {
                            Some((link, direction)) => th class=[class(heading)] aria-sort=[direction] { a href=(link.href()) { (name(heading)) } },
                            None => th class=[class(heading)] { (name(heading)) },
                        }
                    } } }
                    tbody { @for row in &self.rows { tr { @for (cell, heading) in row.iter().zip(self.headings) {
                        td class=[class(heading)] data-label=(name(heading)) { (cell.render()) }
                    } } } }
                }
            }
        }
    }
}

fn name(heading: &str) -> &str {
    heading.trim_start_matches('>')
}

pub(super) fn search(url: &Url, found: usize) -> Markup {
    html! {
        form.search role="search" {
            (url.without(&["q"]).hidden_inputs())
            input type="search" name="q" value=(url.get("q")) aria-label="Search" placeholder="Search";
            button { "Search" }
            span.detail { (count(found as u64)) " found" }
        }
    }
}

pub(super) fn pager(links: [(&str, Option<Url>); 2], position: &str) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            @for (name, link) in links { @if let Some(link) = link { a href=(link.href()) { (name) } } }
            span.detail { (position) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_searched_and_then_sorted_by_number_and_then_paged() {
        let shown = |query| {
            let row = |it: u32| {
                [
                    Cell::text(["Even", "Odd"][it as usize % 2]),
                    Cell::number(it.into(), it.to_string()),
                ]
            };
            let table = Table {
                headings: ["Name", ">Size"],
                rows: (0..120).map(row).collect(),
                if_empty: "",
            };
            let page = table.browse(&Url::new("", query), "Size").0;
            Vec::from_iter(
                page.split("data-label=\"Size\">")
                    .skip(1)
                    .map(|it| it.split('<').next().unwrap().parse::<u32>().unwrap()),
            )
        };
        assert_eq!(shown(""), Vec::from_iter(0..50));
        assert_eq!(shown("q=odd&sort=-Size&page=2"), [19, 17, 15, 13, 11, 9, 7, 5, 3, 1]);
        assert_eq!(shown("page=99&sort=nonsense"), Vec::from_iter(100..120));
    }
}
