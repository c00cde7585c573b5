//! Names and amounts as text.

/// Escapes control characters, and those that reorder the text around them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// An amount or its hours, to three decimals. Bytes are shown in Gi.
pub fn show_amount(resource: &str, amount: f64) -> String {
    let (size, unit) = if is_bytes(resource) { (f64::from(1 << 30), "Gi") } else { (1.0, "") };
    format!("{}{unit}", format!("{:.3}", amount / size).trim_end_matches('0').trim_end_matches('.'))
}

pub fn is_bytes(resource: &str) -> bool {
    let name =
        resource.strip_prefix("requests.").or(resource.strip_prefix("limits.")).unwrap_or(resource);
    matches!(name, "memory" | "storage" | "ephemeral-storage")
        || name.starts_with("hugepages-")
        || name.ends_with("/requests.storage")
}
