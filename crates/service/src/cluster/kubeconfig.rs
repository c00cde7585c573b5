//! Reads kubeconfigs as kubectl does, which takes more than kube's own reader.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{env, fs};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use purser_transport::files::TextFile;
use serde_json::Value;
use tower::BoxError;

/// The fields that kube needs even when they are empty.
const REQUIRED: [&str; 4] = ["name", "cluster", "value", "extension"];
const PATHS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

pub(super) fn at(path: &Path) -> Result<Kubeconfig, BoxError> {
    let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let file = TextFile::decode(path, &bytes)?;
    let invalid = |error| file.error(without_contents(error));
    let documents: Vec<Value> = match Kubeconfig::from_yaml(&file.text) {
        // Only a reader that knows the fields keeps an argument such as `1.10` as text.
        Ok(whole) => vec![serde_json::to_value(whole)?],
        Err(error) => serde_saphyr::from_multiple(&file.text).map_err(|_| invalid(error))?,
    };
    let mut merged = Kubeconfig::default();
    for mut document in documents {
        tidy(&mut document, path.parent().unwrap_or(path));
        // The file's own text gives the line of a mistake.
        let next = Kubeconfig::from_yaml(&document.to_string())
            .map_err(|error| invalid(Kubeconfig::from_yaml(&file.text).err().unwrap_or(error)))?;
        merged = merged.merge(next)?;
    }
    Ok(merged)
}

/// The files that `KUBECONFIG` names, merged. Some of them may be missing.
pub(super) fn of_environment() -> Option<Result<Kubeconfig, BoxError>> {
    let named = env::var_os("KUBECONFIG").filter(|it| !it.is_empty())?;
    let paths: Vec<PathBuf> = env::split_paths(&named).filter(|it| it.exists()).collect();
    if paths.is_empty() {
        return Some(Err(format!("there is no file {}", named.display()).into()));
    }
    Some(paths.iter().try_fold(Kubeconfig::default(), |all, path| Ok(all.merge(at(path)?)?)))
}

/// `KUBECONFIG`, and else `~/.kube/config`.
pub(super) fn of_user() -> Result<Kubeconfig, BoxError> {
    let at_home = || at(&env::home_dir().ok_or(KubeconfigError::FindPath)?.join(".kube/config"));
    of_environment().unwrap_or_else(at_home)
}

/// The settings of a context, and apart from them its cluster's `proxy-url`.
pub(super) async fn select(
    mut parsed: Kubeconfig,
    context: Option<String>,
) -> Result<(Config, Option<String>), KubeconfigError> {
    let proxy_url = proxy_url(&parsed, context.as_ref());
    // Otherwise kube reads HTTPS_PROXY, and fails for a malformed one even where it does not apply.
    for cluster in parsed.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
        cluster.proxy_url = Some("http://unused.invalid".into());
    }
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(parsed, &options).await?;
    if let Some(told) = config.auth_info.exec.as_mut().and_then(|it| it.cluster.as_mut()) {
        told.proxy_url.clone_from(&proxy_url);
    }
    Ok((config, proxy_url))
}

fn proxy_url(config: &Kubeconfig, context: Option<&String>) -> Option<String> {
    let name = context.or(config.current_context.as_ref())?;
    let context = config.contexts.iter().find(|it| it.name == *name)?.context.as_ref()?;
    config
        .clusters
        .iter()
        .find(|it| it.name == context.cluster)?
        .cluster
        .as_ref()?
        .proxy_url
        .clone()
}

/// To kubectl, null and "" are a field that is left out, base64 may be wrapped over lines, and a path
/// is relative to the kubeconfig's `folder`.
fn tidy(value: &mut Value, folder: &Path) {
    if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(|item| tidy(item, folder));
    }
    let Some(fields) = value.as_object_mut() else { return };
    fields.retain(|key, it| REQUIRED.contains(&key.as_str()) || !(it.is_null() || *it == ""));
    for (key, field) in fields.iter_mut().filter(|(key, _)| *key != "extension") {
        match (key.as_str(), field) {
            (key, Value::String(text)) if key.ends_with("-data") => {
                text.retain(|it| !it.is_whitespace())
            }
            (key, Value::String(text))
                if PATHS.contains(&key) || key == "command" && text.contains(MAIN_SEPARATOR) =>
            {
                *text = folder.join(&text).to_string_lossy().into();
            }
            // kubectl takes it as plain HTTP, over which it sends no credentials. We would send them.
            ("server", Value::String(text)) if !text.contains("://") => {
                text.insert_str(0, "https://")
            }
            ("context", Value::Object(context)) if !context.contains_key("cluster") => {
                context.insert("cluster".into(), "".into());
            }
            (_, field) => tidy(field, folder),
        }
    }
}

/// The YAML parser quotes the lines around a mistake, and those may hold a key or a token.
fn without_contents(error: KubeconfigError) -> String {
    let KubeconfigError::Parse(cause) = error else { return error.to_string() };
    let place =
        cause.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
    format!("it is not a valid kubeconfig{}", place.unwrap_or_default())
}
