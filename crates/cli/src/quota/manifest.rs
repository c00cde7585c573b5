//! Reads manifests as kubectl does, and keeps only what a quota depends on.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use purser_quota_core::fit::essentials;
use purser_transport::files::TextFile;
use serde_json::value::RawValue;

use super::yaml;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// `helm template` writes this above each object.
const HELM_COMMENT: &str = "# Source: ";

/// Each object in the files, as JSON.
pub fn read_all(paths: &[PathBuf], is_recursive: bool) -> anyhow::Result<Vec<String>> {
    let mut all = Vec::new();
    for path in paths {
        for file in files_at(path, is_recursive)
            .with_context(|| format!("cannot read {}", path.display()))?
        {
            let name = if file == Path::new("-") {
                "standard input".into()
            } else {
                file.display().to_string()
            };
            let cannot = || format!("cannot read {name}");
            let saved = crate::input::read(&file, MAX_FILE_BYTES, "it is larger than 32 MiB")
                .with_context(cannot)?;
            let text = TextFile::decode(&name, &saved)?.text;
            drop(saved);
            all.extend(objects(text).with_context(cannot)?);
        }
    }
    // A pipeline whose first half failed must not pass.
    ensure!(!all.is_empty(), "there are no objects to check");
    Ok(all)
}

fn files_at(path: &Path, is_recursive: bool) -> io::Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let (path, is_folder) = entry.and_then(|it| Ok((it.path(), it.file_type()?.is_dir())))?;
        if is_folder && is_recursive {
            files.extend(files_at(&path, true)?);
        } else if !is_folder
            && path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn objects(mut text: String) -> anyhow::Result<Vec<String>> {
    // Files that are joined keep their byte order marks.
    text.retain(|it| it != '\u{feff}');
    let is_from_helm = text.lines().any(|it| it.starts_with(HELM_COMMENT));
    // JSON values in a row, as jq prints them, are not YAML.
    let values = |json| serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
    let converted =
        values(&text).any(|it| it.is_err()).then(|| yaml::to_json(&text)).transpose()?;
    let mut found = Vec::new();
    for (index, document) in values(converted.as_ref().unwrap_or(&text)).enumerate() {
        found.extend(
            essentials(document?, is_from_helm)
                .with_context(|| format!("document {}", index + 1))?,
        );
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const TWO: &str = "---\n# a comment\napiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\n\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: b\n";

    fn values(text: &str) -> Vec<Value> {
        objects(text.into()).unwrap().iter().map(|it| it.parse().unwrap()).collect()
    }

    fn error(text: &str) -> String {
        format!("{:#}", objects(text.into()).unwrap_err())
    }

    #[test]
    fn every_way_to_save_the_same_objects_reads_alike() {
        let clean = objects(TWO.into()).unwrap();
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
        for variant in variants {
            assert_eq!(values(&TextFile::decode("a", &variant).unwrap().text), values(TWO));
        }
    }

    #[test]
    fn yaml_reads_as_kubectl_reads_it() {
        let spec = |yaml: &str| {
            values(&format!("apiVersion: v1\nkind: Pod\nspec:\n{yaml}"))[0]["spec"].take()
        };
        assert_eq!(
            spec("  a: 0644\n  b: yes\n  1: '1'\n  c: 1\n  c: 2"),
            json!({"a": 420, "b": true, "1": "1", "c": 2})
        );
        assert_eq!(spec("  a: &a {x: 1, z: 1}\n  b: {<<: *a, x: 2}")["b"], json!({"x": 2, "z": 1}));
    }

    #[test]
    fn any_number_of_objects_may_share_an_anchor() {
        let pod =
            |n| format!("- {{apiVersion: v1, kind: Pod, metadata: {{name: p{n}}}, spec: *spec}}\n");
        let list = format!(
            "apiVersion: v1\nkind: List\nx: &spec {{containers: [{{name: c}}]}}\nitems:\n{}",
            String::from_iter((0..2000).map(pod))
        );
        assert_eq!(values(&list)[1999]["spec"]["containers"][0]["name"], "c");
    }

    #[test]
    fn aliases_are_bounded_over_all_documents() {
        let document = format!("---\na: &a {}\nb: [{}]\n", "x".repeat(1 << 16), "*a,".repeat(400));
        assert!(error(&document.repeat(3)).contains("larger than 64 MiB"));
    }

    #[test]
    fn secrets_are_neither_sent_nor_quoted() {
        let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a, annotations: {copy: hunter2}}\nstringData: {key: hunter2}\n";
        let database =
            "apiVersion: a.example/v1\nkind: Database\nspec: {password: hunter2, image: hunter2}\n";
        assert!(!objects(format!("{secret}---\n{database}")).unwrap().concat().contains("hunter2"));
        let message = error(&format!("{secret}  oops: ["));
        assert!(message.contains("line 5") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn what_is_not_an_object_is_named() {
        assert_eq!(error("just words"), "document 1: an object: it is not a Kubernetes object");
        assert_eq!(error("replicas: 3"), "document 1: an object: kind is missing");
    }
}
