//! Each setting is the caller's option, else the variable that the hub's own tools or Ollama
//! read, else their default.

use std::path::PathBuf;
use std::{env, fmt};

use ggml_hip_layout::variable;
#[cfg(feature = "hub")]
use ggml_hip_layout::variable::unquote;

use crate::Quantize;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub endpoint: Option<String>,
    pub token: Option<Token>,
    pub hub_cache: Option<PathBuf>,
    pub offline: Option<bool>,
    pub import_cache: Option<PathBuf>,
    pub ollama_store: Option<PathBuf>,
    /// Leaves an earlier release's import as it is.
    pub only_looks: bool,
    pub wants_projector: bool,
    pub quantize: Option<Quantize>,
}

#[derive(Clone)]
pub struct Token(pub String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

impl Settings {
    /// Ollama's Linux installers run it as a user of its own.
    pub fn ollama_stores(&self) -> Vec<PathBuf> {
        if let Some(store) = self
            .ollama_store
            .clone()
            .or_else(|| folder("OLLAMA_MODELS"))
        {
            return vec![store];
        }
        let services = [
            "/usr/share/ollama/.ollama/models",
            "/var/lib/ollama/.ollama/models",
            "/var/lib/ollama",
        ];
        let services = services
            .into_iter()
            .filter(|_| cfg!(target_os = "linux"))
            .map(PathBuf::from);
        env::home_dir()
            .map(|home| home.join(".ollama").join("models"))
            .into_iter()
            .chain(services)
            .collect()
    }

    #[cfg(feature = "import")]
    pub fn import_cache(&self) -> Result<PathBuf, crate::SourceError> {
        let root =
            || ggml_hip_layout::cache::root(|name| env::var_os(name), env::home_dir().as_deref());
        self.import_cache
            .clone()
            .or_else(|| Some(root()?.join("models")))
            .ok_or(no_home(ggml_hip_layout::cache::VARIABLE))
    }
}

#[cfg(feature = "hub")]
impl Settings {
    pub fn endpoint(&self) -> String {
        let endpoint = self.endpoint.clone().or_else(|| variable("HF_ENDPOINT"));
        match endpoint
            .as_deref()
            .map(|endpoint| unquote(endpoint).trim_end_matches('/'))
        {
            None => "https://huggingface.co".to_owned(),
            Some(url) if url.contains("://") => url.to_owned(),
            Some(host) => format!("https://{host}"),
        }
    }

    pub fn token(&self) -> Option<Token> {
        let saved = || {
            let path = folder("HF_TOKEN_PATH").or_else(|| Some(Self::hub_home()?.join("token")))?;
            std::fs::read_to_string(path).ok()
        };
        let implicit =
            || (variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"))).or_else(saved);
        let token = self
            .token
            .clone()
            .map(|token| token.0)
            .or_else(|| (!is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")).then(implicit)?)?;
        Some(Token(unquote(&token).to_owned())).filter(|token| !token.0.is_empty())
    }

    pub fn is_offline(&self) -> bool {
        let name = match variable("HF_HUB_OFFLINE") {
            Some(_) => "HF_HUB_OFFLINE",
            None => "TRANSFORMERS_OFFLINE",
        };
        self.offline.unwrap_or_else(|| is_on(name))
    }

    pub fn hub_cache(&self) -> Result<PathBuf, crate::SourceError> {
        (self.hub_cache.clone())
            .or_else(|| folder("HF_HUB_CACHE"))
            .or_else(|| folder("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(Self::hub_home()?.join("hub")))
            .ok_or(no_home("HF_HUB_CACHE"))
    }

    fn hub_home() -> Option<PathBuf> {
        folder("HF_HOME").or_else(|| Some(user_cache("XDG_CACHE_HOME")?.join("huggingface")))
    }
}

#[cfg(feature = "hub")]
fn variable(name: &str) -> Option<String> {
    Some(unquote(&env::var(name).ok()?).to_owned()).filter(|value| !value.is_empty())
}

#[cfg(feature = "hub")]
fn is_on(name: &str) -> bool {
    variable(name)
        .is_some_and(|it| matches!(&*it.to_ascii_lowercase(), "1" | "on" | "yes" | "true"))
}

fn folder(name: &str) -> Option<PathBuf> {
    let path = variable::folder(&env::var_os(name)?, env::home_dir().as_deref());
    path.filter(|path| !path.starts_with("~"))
}

#[cfg(feature = "hub")]
fn user_cache(variable: &str) -> Option<PathBuf> {
    folder(variable)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
}

#[cfg(any(feature = "hub", feature = "import"))]
fn no_home(variable: &'static str) -> crate::SourceError {
    let problem = "there is no home folder to keep models in";
    crate::SourceError::Setting {
        problem,
        variable,
        expected: "a writable folder",
    }
}
