//! `purser crds`.

use std::process::ExitCode;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::output;

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![purser_csr_signer::signer_crd()]
}

pub fn run() -> anyhow::Result<ExitCode> {
    for definition in all() {
        output::print(format_args!("---\n{}", serde_saphyr::to_string(&definition)?.trim_end()))?;
    }
    Ok(ExitCode::SUCCESS)
}
