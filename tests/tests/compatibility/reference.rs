//! Writes `docs/reference.md`.

use std::fs;

use prost::Message;
use prost_types::{FileDescriptorProto, FileDescriptorSet};
use purser_tests::chart::SERVICES;
use purser_tests::checkout;

use crate::surface::{self, Command, Flag};
use crate::{TO_UPDATE, is_updating};

const OPENING: &str = "# Reference

Every [flag](#flags), [metric](#metrics) and [RPC](#rpcs). This page is generated from the source by
`UPDATE_GENERATED=1 tests/run --test compatibility`. The chart's values are in
[values.yaml](../deploy/helm/purser/values.yaml), and `kubectl explain` describes the CRDs.
";

#[test]
fn the_reference_is_fresh() {
    let (path, text) =
        (checkout("docs/reference.md"), [OPENING, &flags(), &metrics(), &rpcs()].concat());
    if is_updating() {
        fs::write(&path, &text).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == text, "docs/reference.md is stale: {TO_UPDATE}");
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    match String::from_iter(rows.map(line)) {
        rows if rows.is_empty() => rows,
        rows => format!("\n{}|{}\n{rows}", line(headings.map(String::from)), "---|".repeat(N)),
    }
}

fn flags() -> String {
    let commands = surface::commands();
    let of =
        |name: &str| commands.iter().find(|it| it.name == name).map_or(&[][..], |it| &it.flags);
    let shared = |names: [&str; 4]| -> Vec<Flag> {
        let in_all = |flag: &&Flag| names.iter().all(|name| of(name).contains(flag));
        of(names[0]).iter().filter(in_all).cloned().collect()
    };
    let callers = ["purser status", "purser stats", "purser quota", "purser csr"];
    let (of_services, of_callers) = (shared(SERVICES), shared(callers));

    let mut text = String::from(
        "\n## Flags\n\nA flag `--some-name` can also be given as `PURSER_SOME_NAME` in the environment, but for those that\n\
         choose a cluster for `purser up` or an install for the other commands. A subcommand also takes the\nflags of its command that `--help` lists for it.\n",
    );
    text += &format!("\n### Every service\n{}", flag_table(of_services.iter()));
    text +=
        &format!("\n### purser status, stats, quota and csr\n{}", flag_table(of_callers.iter()));
    for Command { name, about, flags } in &commands {
        let parent = name.rsplit_once(' ').map_or(&[][..], |(parent, _)| of(parent));
        let told = match name.as_str() {
            name if SERVICES.contains(&name) => &of_services,
            name if callers.contains(&name) => &of_callers,
            _ => parent,
        };
        let own = flags.iter().filter(|flag| !told.contains(flag));
        text += &format!("\n### {name}\n\n{about}.\n{}", flag_table(own));
    }
    text
}

fn flag_table<'a>(flags: impl Iterator<Item = &'a Flag>) -> String {
    let row = |Flag { spelling, help, default, choices, .. }: &Flag| {
        let choices = Some(choices.join("`, `")).filter(|choices| !choices.is_empty());
        let choices = choices.map(|choices| format!(" (`{choices}`)")).unwrap_or_default();
        [format!("`{spelling}`"), default.clone().unwrap_or_default(), format!("{help}{choices}")]
    };
    table(["Flag", "Default", "Meaning"], flags.map(row))
}

fn metrics() -> String {
    let mut text = String::from(
        "\n## Metrics\n\nEach is on the `/metrics` of what its heading names. That service's page has the labels.\n",
    );
    for (source, metrics) in surface::metrics() {
        let heading = match source.as_str() {
            "service" => "Every service",
            "controller" => "quota-sync and csr-signer",
            service => service,
        };
        let rows = metrics.into_iter().map(|(name, help)| [format!("`{name}`"), help]);
        text += &format!("\n### {heading}\n{}", table(["Metric", "Meaning"], rows));
    }
    text
}

fn rpcs() -> String {
    let mut text = String::from("\n## RPCs\n\nThe linked files describe each message and field.\n");
    for file in FileDescriptorSet::decode(purser_proto::DESCRIPTORS).unwrap().file {
        for (place, service) in (0..).zip(&file.service) {
            let rows = (0..).zip(&service.method).map(|(index, method)| {
                let streams = match (method.client_streaming(), method.server_streaming()) {
                    (true, true) => "both ways",
                    (true, false) => "requests",
                    (false, true) => "responses",
                    (false, false) => "",
                };
                [
                    format!("`{}`", method.name()),
                    streams.into(),
                    comment(&file, &[6, place, 2, index]),
                ]
            });
            let (name, about) = (file.name(), comment(&file, &[6, place]));
            let link = format!("{about} See [{name}](../proto/{name}).");
            text += &format!("\n### {}.{}\n\n{}\n", file.package(), service.name(), link.trim());
            text += &table(["RPC", "Streams", "Meaning"], rows);
        }
    }
    text
}

/// `path` is of field numbers in `descriptor.proto`: 6 is a file's services, and 2 their methods.
fn comment(file: &FileDescriptorProto, path: &[i32]) -> String {
    let mut places = file.source_code_info.iter().flat_map(|info| &info.location);
    let text = places.find(|place| place.path == path).map_or("", |place| place.leading_comments());
    let text = text.split("buf:lint").next().unwrap();
    Vec::from_iter(text.split_whitespace()).join(" ")
}
