//! Where kube reads a kubeconfig's files less forgivingly than kubectl does.

use std::path::Path;
use std::{env, fs, io};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use kube::Config;
use kube::client::Body;
use kube::config::{Kubeconfig, KubeconfigError};
use purser_transport::files::{Reloading, TextFile};
use purser_transport::{FileError, bearer_token};

type Parsed = Result<Kubeconfig, KubeconfigError>;

pub(crate) fn at(path: &Path) -> Parsed {
    check(path).and_then(|()| Kubeconfig::read_from(path))
}

/// The files that `KUBECONFIG` names, merged.
pub(crate) fn of_environment() -> Result<Option<Kubeconfig>, KubeconfigError> {
    let named = env::var_os("KUBECONFIG").unwrap_or_default();
    env::split_paths(&named).try_for_each(|path| check(&path))?;
    Kubeconfig::from_env()
}

/// `KUBECONFIG`, and else `~/.kube/config`.
pub(crate) fn of_user() -> Parsed {
    let at_home = || at(&env::home_dir().ok_or(KubeconfigError::FindPath)?.join(".kube/config"));
    of_environment()?.map_or_else(at_home, Ok)
}

/// kube panics on some bytes that are not text. A pipe is left unread, since it reads only once.
fn check(path: &Path) -> Result<(), KubeconfigError> {
    let Some(Ok(bytes)) = path.is_file().then(|| fs::read(path)) else { return Ok(()) };
    let unreadable = |error| KubeconfigError::ReadConfig(io::Error::other(error), path.into());
    TextFile::decode(path, &bytes).map(drop).map_err(unreadable)
}

/// A `tokenFile` that we read ourselves, since kube takes its line end for part of the token.
pub(crate) struct TokenFile(Option<Reloading<HeaderValue>>);

impl TokenFile {
    pub(crate) fn take_from(config: &mut Config) -> Result<Self, FileError> {
        let user = &mut config.auth_info;
        let is_only_proof = user.token.is_none() && user.exec.is_none();
        let path = user.token_file.take_if(|_| is_only_proof);
        Ok(Self(path.map(|path| bearer_token(path.into())).transpose()?))
    }

    pub(crate) fn sign(&self, mut request: Request<Body>) -> Request<Body> {
        if let Some(token) = &self.0 {
            request.headers_mut().insert(AUTHORIZATION, token.get());
        }
        request
    }
}
