//! Reads manifests as kubectl does, and keeps only what a quota depends on.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use purser_transport::files::TextFile;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// Keys and values. Each takes up to a hundred times its bytes in memory.
const MAX_NODES: usize = 4_000_000;
/// Leaves room for framing in a gRPC message of 4 MiB.
const MAX_REQUEST_BYTES: usize = 4_000_000;
/// The API groups in which a spec can change what is charged.
const CHARGED_GROUPS: [&str; 4] = ["", "apps", "batch", "resource.k8s.io"];
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// Each object in the files, as JSON.
pub fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<String>> {
    let (mut all, mut bytes) = (Vec::new(), 0);
    for path in paths {
        for file in files_at(path).with_context(|| format!("cannot read {}", path.display()))? {
            let name = if file == Path::new("-") {
                "standard input".into()
            } else {
                file.display().to_string()
            };
            let saved = crate::input::read(&file, MAX_FILE_BYTES, "it is larger than 32 MiB")
                .with_context(|| format!("cannot read {name}"))?;
            let found = objects(&TextFile::decode(&name, &saved)?.text, MAX_NODES)
                .with_context(|| format!("cannot read {name}"))?;
            bytes += found.iter().map(String::len).sum::<usize>();
            ensure!(
                bytes <= MAX_REQUEST_BYTES,
                "the workloads come to over 4 MB; check them in parts"
            );
            all.extend(found);
        }
    }
    // A pipeline whose first half failed must not pass.
    ensure!(!all.is_empty(), "there are no objects to check");
    Ok(all)
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files: Vec<_> =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    });
    files.sort();
    Ok(files)
}

fn objects(text: &str, max_nodes: usize) -> anyhow::Result<Vec<String>> {
    // Files that are joined keep their byte order marks.
    let text = &*text.replace('\u{feff}', "");
    // JSON values in a row, as jq prints them, are YAML only one by one.
    let values = || serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let is_json = values().all(|value| value.is_ok());
    let parts = values().take_while(|_| is_json).flatten().map(RawValue::get);
    let (mut found, mut number) = (Vec::new(), 0);
    for part in parts.chain((!is_json).then_some(text)) {
        for document in documents(part, max_nodes)? {
            number += 1;
            flatten(document, &mut found).with_context(|| format!("document {number}"))?;
        }
    }
    Ok(found)
}

fn documents(text: &str, max_nodes: usize) -> anyhow::Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_documents: 100_000, max_nodes: max_nodes, max_events: 2 * max_nodes },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The lines around a mistake may be a Secret's, and CI logs are widely read.
        with_snippet: false,
    };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

fn flatten(document: Value, found: &mut Vec<String>) -> anyhow::Result<()> {
    let mut object = match document {
        Value::Null => return Ok(()),
        Value::Array(items) => return items.into_iter().try_for_each(|it| flatten(it, found)),
        Value::Object(object) => object,
        _ => bail!("it is not a Kubernetes object"),
    };
    let text = |field| object.get(field).and_then(Value::as_str).map(str::to_owned);
    let kind = text("kind").context("an object has no kind")?;
    let version = text("apiVersion").with_context(|| format!("a {kind} has no apiVersion"))?;
    let Some((item_kind, items)) = kind.strip_suffix("List").zip(object.remove("items")) else {
        found.push(essentials(object, &version).to_string());
        return Ok(());
    };
    let items = if let Value::Array(items) = items { items } else { vec![items] };
    for mut item in items {
        // The API leaves these out of the items of a PodList and the like.
        if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            item.entry("kind").or_insert_with(|| item_kind.into());
            item.entry("apiVersion").or_insert_with(|| version.as_str().into());
        }
        flatten(item, found)?;
    }
    Ok(())
}

/// A Secret's data never leaves this machine, in the object or in kubectl's annotation.
fn essentials(mut object: Map<String, Value>, version: &str) -> Value {
    let charged = CHARGED_GROUPS.contains(&version.split_once('/').map_or("", |(group, _)| group));
    object.retain(|key, _| {
        matches!(key.as_str(), "apiVersion" | "kind" | "metadata") || (charged && key == "spec")
    });
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| {
            matches!(key.as_str(), "name" | "generateName" | "namespace" | "annotations")
        });
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| key == CLASS_ANNOTATION);
        }
    }
    object.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: &str = "---\n# a comment\napiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\n\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: b\n";

    fn objects(text: &str) -> anyhow::Result<Vec<String>> {
        super::objects(text, 1000)
    }

    fn error(text: &str) -> String {
        format!("{:#}", objects(text).unwrap_err())
    }

    #[test]
    fn every_way_to_save_the_same_objects_reads_alike() {
        let clean = objects(TWO).unwrap();
        assert_eq!(clean.len(), 2);
        let utf16 = format!("\u{feff}{TWO}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants = [
            format!("\u{feff}{}", TWO.replace('\n', "\r\n")).into_bytes(),
            TWO.replace("---", "\u{feff}---").replace('\n', "\r\n\r\n").into_bytes(),
            utf16,
            clean
                .join("")
                .replace(':', ":\t")
                .replace(r#""kind""#, r#""\ud83d\ude00\/":1,"kind""#)
                .into_bytes(),
            clean.join("\n").into_bytes(),
            format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}]}}"#, clean.join(","))
                .into_bytes(),
            "apiVersion: v1\nkind: PodList\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]"
                .into(),
        ];
        let values = |texts: &[String]| -> Vec<Value> {
            texts.iter().map(|it| it.parse().unwrap()).collect()
        };
        for variant in variants {
            let file = TextFile::decode("a", &variant).unwrap();
            assert_eq!(values(&objects(&file.text).unwrap()), values(&clean));
        }
    }

    #[test]
    fn keys_and_values_are_limited_in_json_too() {
        // An object, its key, a list and a string, and then numbers.
        let of = |nodes: usize| format!(r#"{{"a": ["\",:"{}]}}"#, ",1".repeat(nodes - 4));
        assert_eq!(error(&of(1000)), "document 1: an object has no kind");
        assert!(error(&of(1001)).contains("budget"), "{}", error(&of(1001)));
    }

    #[test]
    fn secrets_are_neither_sent_nor_quoted() {
        let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a, annotations: {copy: hunter2}}\nstringData: {key: hunter2}\n";
        assert!(!objects(secret).unwrap()[0].contains("hunter2"));
        let message = error(&format!("{secret}  oops: ["));
        assert!(message.contains("line 5") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn what_is_not_an_object_is_named() {
        assert_eq!(error("just words"), "document 1: it is not a Kubernetes object");
        assert_eq!(error("replicas: 3"), "document 1: an object has no kind");
    }
}
