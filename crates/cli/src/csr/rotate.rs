//! `purser csr rotate` and `purser csr distrust`.
//!
//! Each annotates the Signer with a CA's id, so RBAC decides who may, and asking twice does no more
//! than asking once.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use purser_csr_signer::{DISTRUST_ANNOTATION, ROTATE_ANNOTATION};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::output;
use crate::remote::KubeArgs;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Rotate {
    /// The Signer object's name
    name: String,
}

#[derive(clap::Args)]
pub struct Distrust {
    /// The Signer object's name
    name: String,

    /// The CAs to drop, by their ids in the Signer's status [default: the one that signs]
    #[arg(long, value_name = "ID", value_delimiter = ',', hide_env = true)]
    ca: Vec<String>,
}

struct Signer {
    api: Api<DynamicObject>,
    object: DynamicObject,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cas {
    #[serde(rename = "signingCA")]
    signing: Option<String>,
    #[serde(rename = "nextCA")]
    next: Option<String>,
    #[serde(rename = "retiredCAs")]
    retired: Vec<String>,
}

impl Rotate {
    pub async fn run(&self, kube: &KubeArgs) -> anyhow::Result<()> {
        let mut signer = Signer::get(kube, &self.name).await?;
        ensure!(
            signer.object.data["spec"]["managedCA"].is_object(),
            "{} has no managedCA; put a new CA in its Secret, and that gets the same overlap",
            self.name
        );
        let old = signer.signing_ca()?;
        signer.annotate(ROTATE_ANNOTATION, &old).await?;
        signer
            .until(|it| it.cas().next.is_some() || it.cas().signing.as_ref() != Some(&old))
            .await?;
        let Cas { signing, next, .. } = signer.cas();
        let new = output::printable(&next.or(signing).unwrap_or_default());
        output::print(format_args!(
            "The CA {new} replaces {}, and signs once it has spread. `kubectl get signers` shows the phase.",
            output::printable(&old)
        ))
    }
}

impl Distrust {
    pub async fn run(&self, kube: &KubeArgs) -> anyhow::Result<()> {
        let mut signer = Signer::get(kube, &self.name).await?;
        let ids = if self.ca.is_empty() { vec![signer.signing_ca()?] } else { self.ca.clone() };
        let earlier =
            signer.object.annotations().get(DISTRUST_ANNOTATION).cloned().unwrap_or_default();
        let mut all = Vec::from_iter(earlier.split(',').map(str::trim).filter(|it| !it.is_empty()));
        let known = signer.cas().all();
        for id in &ids {
            if !all.contains(&id.as_str()) {
                ensure!(
                    known.contains(id),
                    "{} has no CA {id}; it has: {}",
                    self.name,
                    known.join(", ")
                );
                all.push(id);
            }
        }
        signer.annotate(DISTRUST_ANNOTATION, &all.join(",")).await?;
        signer
            .until(|it| it.is_published() && !it.cas().all().iter().any(|id| ids.contains(id)))
            .await?;
        let now = match signer.cas().signing {
            Some(id) => format!("The CA {id} signs."),
            None => "No CA signs until the Secret holds a new one.".into(),
        };
        output::print(output::printable(&format!(
            "Dropped {}. {now} Restart the pods that hold a certificate from a dropped CA.",
            ids.join(", ")
        )))
    }
}

impl Cas {
    fn all(self) -> Vec<String> {
        self.signing.into_iter().chain(self.next).chain(self.retired).collect()
    }
}

impl Signer {
    async fn get(kube: &KubeArgs, name: &str) -> anyhow::Result<Self> {
        ensure!(
            purser_kubernetes_core::is_dns_name(name),
            "give the Signer object's name, as `kubectl get signers` shows it first"
        );
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("purser.dev", "v1alpha1", "Signer"));
        let api = Api::all_with(kube.cluster().await?.client, &kind);
        let object =
            api.get(name).await.with_context(|| format!("cannot read the Signer {name}"))?;
        Ok(Self { api, object })
    }

    fn cas(&self) -> Cas {
        Cas::deserialize(&self.object.data["status"]["rotation"]).unwrap_or_default()
    }

    fn signing_ca(&self) -> anyhow::Result<String> {
        self.cas().signing.context("its status names no CA; `kubectl describe signer` says why")
    }

    fn is_published(&self) -> bool {
        let mut conditions =
            self.object.data["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "TrustPublished" && it["status"] == "True")
    }

    /// Writes unless someone else has changed the annotation since it was read.
    async fn annotate(&mut self, key: &str, value: &str) -> anyhow::Result<()> {
        let (name, read) = (self.object.name_any(), self.object.annotations().get(key).cloned());
        loop {
            let version = self.object.resource_version();
            let patch =
                json!({"metadata": {"resourceVersion": version, "annotations": {key: value}}});
            match self.api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                patched => return patched.map(drop).context("cannot annotate the Signer"),
            }
            self.object = self.api.get(&name).await?;
            ensure!(
                self.object.annotations().get(key) == read.as_ref(),
                "{key} has changed; try again"
            );
        }
    }

    async fn until(&mut self, is_done: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        while !is_done(self) {
            if Instant::now() > deadline {
                bail!(
                    "the Signer is annotated, but csr-signer has not finished within a minute; \
                     `kubectl describe signer` may say why"
                );
            }
            sleep(Duration::from_millis(200)).await;
            self.object = self.api.get(&self.object.name_any()).await?;
        }
        Ok(())
    }
}
