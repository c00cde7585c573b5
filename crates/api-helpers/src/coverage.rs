//! What an answer covers and lacks, as lines under its table.

use purser_proto::stats::v1::{Coverage, Gap};

use crate::{printable, seconds, span_text, time_text as time};

const MAX_GAPS: usize = 10;

pub fn coverage_lines(
    coverage: Option<&Coverage>,
    notes: &[String],
    damaged: &[String],
) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(Coverage { since, until, step, gaps }) = coverage {
        let step = step
            .map(|it| format!(", in periods of {}", span_text(seconds(it) as i64)))
            .unwrap_or_default();
        lines.push(if since == until {
            "The history holds nothing of that time.".into()
        } else {
            format!("Covers {} to {}{step}.", time(*since), time(*until))
        });
        lines.extend(gaps.iter().take(MAX_GAPS).map(gap));
        lines.extend(
            (gaps.len() > MAX_GAPS).then(|| format!("... and {} more gaps", gaps.len() - MAX_GAPS)),
        );
    }
    lines.extend(notes.iter().map(|it| format!("Note: {it}.")));
    lines.extend(damaged.iter().map(|it| format!("The store is damaged, and has lost {it}.")));
    lines.iter().map(|it| printable(it)).collect()
}

fn gap(Gap { source, cluster, since, until }: &Gap) -> String {
    let of = if cluster.is_empty() { String::new() } else { format!(" of {cluster}") };
    let what = if source == "aggregator" {
        "the aggregator was not running".into()
    } else if source == "usage" {
        format!("pods{of} were not watched")
    } else {
        format!("the source {source}{of} was not read")
    };
    format!("Gap: {what} from {} to {}.", time(*since), time(*until))
}
