//! `purser crds`.

use std::process::ExitCode;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PostParams;
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, Client, ResourceExt};

use crate::output;

pub fn all() -> Vec<CustomResourceDefinition> {
    [purser_quota_sync::cluster_quota_crds(), vec![purser_csr_signer::signer_crd()]].concat()
}

/// Creates them in a new cluster, and waits until they are served.
pub async fn install(client: Client) -> anyhow::Result<()> {
    let api = Api::all(client);
    for definition in all() {
        let name = api.create(&PostParams::default(), &definition).await?.name_any();
        await_condition(api.clone(), &name, conditions::is_crd_established()).await?;
    }
    Ok(())
}

pub fn run() -> anyhow::Result<ExitCode> {
    for definition in all() {
        output::print(format_args!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()))?;
    }
    Ok(ExitCode::SUCCESS)
}
