use std::io;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "{program} was not found: put it on PATH or in KUBEBUILDER_ASSETS, or install micromamba, \
         mamba, conda or pixi and it is fetched from conda-forge"
    )]
    NoInstaller { program: String },
    #[error("{installer} could not install {packages} from conda-forge")]
    Install { installer: String, packages: String },
    #[error("cannot {action}")]
    Io { action: String, source: io::Error },
    #[error("cannot make certificates")]
    Certificates(#[from] rcgen::Error),
    #[error(transparent)]
    Client(#[from] purser_service::Error),
    #[error("{program} {problem}; its log ends:\n{log}")]
    NotReady { program: String, problem: &'static str, log: String },
}

/// For `map_err`: says what was being done.
pub(crate) fn cannot(action: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Io { action: action.into(), source }
}
