/// Why a kind cannot be read, in few enough ways to be a label.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Forbidden,
    NotFound,
    ServerError,
    Unreachable,
}

impl Cause {
    pub const ALL: [Self; 4] =
        [Self::Forbidden, Self::NotFound, Self::ServerError, Self::Unreachable];

    pub fn label(self) -> &'static str {
        match self {
            Self::Forbidden => "forbidden",
            Self::NotFound => "not_found",
            Self::ServerError => "server_error",
            Self::Unreachable => "unreachable",
        }
    }

    pub fn of(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => Self::Forbidden,
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            kube::Error::Api(_) | kube::Error::SerdeError(_) => Self::ServerError,
            _ => Self::Unreachable,
        }
    }
}
