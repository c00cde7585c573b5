//! The flags and metrics that this checkout has.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use purser_tests::chart::SERVICES;
use purser_tests::{binary, checkout};

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    /// Such as `-o, --output <FORMAT>`, or `<FILE>` for an argument.
    pub spelling: String,
    pub help: String,
    pub variable: Option<String>,
    pub default: Option<String>,
    pub choices: Vec<String>,
}

pub struct Command {
    /// Such as `purser stats get`.
    pub name: String,
    pub about: String,
    pub flags: Vec<Flag>,
}

/// Every program, each followed by its subcommands.
pub fn commands() -> Vec<Command> {
    SERVICES.into_iter().chain(["purser"]).flat_map(with_subcommands).collect()
}

fn with_subcommands(name: &str) -> Vec<Command> {
    let mut words = name.split(' ');
    let mut program = binary(words.next().unwrap());
    // Wide enough for one line to a flag.
    let output = program.args(words).arg("-h").env("COLUMNS", "2000").output().unwrap();
    assert!(output.status.success(), "{name}");
    let help = String::from_utf8(output.stdout).unwrap();

    let about = help.lines().next().unwrap().to_owned();
    let mut all = vec![Command { name: name.into(), about, flags: Vec::new() }];
    for section in help.split("\n\n").skip(2) {
        for line in section.lines().skip(1).map(str::trim) {
            let (spelling, help) = line.split_once("  ").unwrap_or((line, ""));
            match (section.starts_with("Commands:"), spelling) {
                (_, "help" | "-h, --help" | "-V, --version") => {}
                (true, _) => all.extend(with_subcommands(&format!("{name} {spelling}"))),
                (false, _) => all[0].flags.push(flag(spelling, help)),
            }
        }
    }
    all
}

fn flag(spelling: &str, help: &str) -> Flag {
    let mut help = help.to_owned();
    let mut take = |label: &str| {
        let start = help.find(&format!("[{label}: "))?;
        let end = start + help[start..].find(']')?;
        let taken: String = help.drain(start..=end).collect();
        Some(taken[label.len() + 3..taken.len() - 1].to_owned())
    };
    let (variable, default, choices) = (take("env"), take("default"), take("possible values"));
    let choices = choices.iter().flat_map(|list| list.split(", ")).map(String::from).collect();
    Flag { spelling: spelling.into(), help: help.trim().into(), variable, default, choices }
}

/// By crate, each name with its help. A process shows only the families that it has samples of, so
/// they are read from the source, where each name is a literal that its help follows.
pub fn metrics() -> BTreeMap<String, BTreeMap<String, String>> {
    let crates = fs::read_dir(checkout("crates")).unwrap().map(|entry| entry.unwrap().path());
    let by_crate = crates.filter(|path| path.is_dir()).map(|path| {
        (path.file_name().unwrap().to_str().unwrap().to_owned(), metrics_under(&path.join("src")))
    });
    by_crate.filter(|(_, metrics)| !metrics.is_empty()).collect()
}

fn metrics_under(path: &Path) -> BTreeMap<String, String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| metrics_under(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|it| it != "rs") || path.ends_with("tests.rs") {
        return BTreeMap::new();
    }
    let source = fs::read_to_string(path).unwrap();
    let pieces: Vec<_> = source.split("\nmod tests {").next().unwrap().split('"').collect();
    let definitions = pieces.windows(3).filter(|three| {
        let [name, between, help] = three else { return false };
        (name.starts_with("purser_") || name.starts_with("cluster_"))
            && between.trim() == ","
            && help.ends_with('.')
    });
    definitions.map(|three| (three[0].into(), three[2].into())).collect()
}
