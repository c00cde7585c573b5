//! The workload behind an object, from the names that Kubernetes gives to what it generates.

/// The characters of the hashes and random suffixes that Kubernetes puts in names.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_BYTES: usize = 5;

/// A Deployment names its ReplicaSets with a hash, and a CronJob its Jobs with a count of minutes.
pub fn top_workload<'a>(kind: &'a str, name: &'a str) -> (&'a str, &'a str) {
    let Some((parent, last)) = name.rsplit_once('-') else { return (kind, name) };
    let is_time = last.len() == 8 && last.bytes().all(|it| it.is_ascii_digit());
    match kind {
        "ReplicaSet" if is_time || (6..=10).contains(&last.len()) && is_generated(last) => {
            ("Deployment", parent)
        }
        "Job" if is_time => ("CronJob", parent),
        _ => (kind, name),
    }
}

/// A name that is too long for its suffix loses the dash before it.
pub fn without_suffix(name: &str) -> Option<&str> {
    let (parent, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX_BYTES)?)?;
    let parent = parent.strip_suffix('-').or((name.len() == 63).then_some(parent))?;
    is_generated(suffix).then_some(parent)
}

fn is_generated(text: &str) -> bool {
    text.chars().all(|it| GENERATED.contains(it))
}
