//! The three requests that a download needs. ureq reads the proxy variables.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{HeaderValue, Response, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::SourceError;
use crate::source::settings::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a model that is already cached waits for news of a later version.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// The hub lists a thousand files to a page.
const MAX_PAGES: usize = 100;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
const FILE_LIST: &str = "the list of files";

pub(super) struct Listing {
    pub commit: String,
    pub files: BTreeMap<String, RemoteFile>,
}

pub(super) struct RemoteFile {
    pub path: String,
    pub size: u64,
    /// The SHA-256 of a large file, or Git's SHA-1 of a small one.
    pub checksum: String,
}

impl RemoteFile {
    /// Whether `path` holds the whole of it.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.len() == self.size)
    }
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
    size: u64,
}

pub(super) struct Client {
    pub repository: String,
    agent: Agent,
    endpoint: String,
    /// What errors name, as the whole address may hold a password.
    host: String,
    authorization: Option<HeaderValue>,
}

impl Client {
    pub fn new(settings: &Settings, repository: &str) -> Result<Self, SourceError> {
        let endpoint = settings.endpoint();
        let uri = endpoint
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let host =
            uri.as_ref()
                .and_then(Uri::host)
                .map(str::to_owned)
                .ok_or(SourceError::Setting {
                    problem: "the hub's address is not an HTTP URL",
                    variable: "HF_ENDPOINT",
                    expected: "one such as https://huggingface.co",
                })?;
        let bearer = settings
            .token()
            .map(|token| HeaderValue::from_str(&format!("Bearer {}", token.0)));
        let authorization = bearer.transpose().map_err(|_| SourceError::Setting {
            problem: "the hub token holds a control character",
            variable: "HF_TOKEN",
            expected: "the token alone",
        })?;
        let config = Agent::config_builder()
            .tls_config(tls())
            .user_agent(concat!("llama-hip/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A renamed repository redirects within the hub; a large file, to another host.
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(STALL_TIMEOUT));
        Ok(Self {
            repository: repository.to_owned(),
            agent: config.build().into(),
            endpoint,
            host,
            authorization,
        })
    }

    pub fn list(&self, is_cached: bool) -> Result<Listing, SourceError> {
        let timeout = is_cached.then_some(UPDATE_TIMEOUT);
        let api = format!("api/models/{}", self.repository);
        let Revision { sha: commit } =
            self.json(self.get(&format!("{api}/revision/main"), FILE_LIST, 0, timeout)?)?;
        if !is_hex(&commit, 40) {
            return Err(self.failure(FILE_LIST, "the answer names no commit"));
        }
        let mut files = BTreeMap::new();
        let mut query = "recursive=true".to_owned();
        for _ in 0..MAX_PAGES {
            let page = self.get(
                &format!("{api}/tree/{commit}?{query}"),
                FILE_LIST,
                0,
                timeout,
            )?;
            let next = next_page(&page);
            for entry in self.json::<Vec<TreeEntry>>(page)? {
                if entry.r#type == "file" && is_safe_path(&entry.path) {
                    files.insert(entry.path.clone(), self.remote_file(entry)?);
                }
            }
            match next {
                Some(next) => query = next,
                None => return Ok(Listing { commit, files }),
            }
        }
        Err(self.failure(FILE_LIST, format!("it runs past {MAX_PAGES} pages")))
    }

    /// The file's bytes and the offset at which they start, which is 0 if the server cannot resume.
    pub fn open(
        &self,
        commit: &str,
        file: &RemoteFile,
        offset: u64,
    ) -> Result<(u64, Body), SourceError> {
        let path = format!(
            "{}/resolve/{commit}/{}",
            self.repository,
            utf8_percent_encode(&file.path, ESCAPED)
        );
        let response = self.get(&path, &file.path, offset, None)?;
        Ok((
            if response.status() == 206 { offset } else { 0 },
            response.into_body(),
        ))
    }

    pub fn failure(&self, what: &str, cause: impl ToString) -> SourceError {
        let what = format!("{what} of {}", self.repository);
        SourceError::Network {
            what,
            host: self.host.clone(),
            cause: cause.to_string(),
        }
    }

    fn get(
        &self,
        path: &str,
        what: &str,
        offset: u64,
        timeout: Option<Duration>,
    ) -> Result<Response<Body>, SourceError> {
        let mut request = self.agent.get(format!("{}/{path}", self.endpoint));
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        let response = request
            .config()
            .timeout_global(timeout)
            .build()
            .call()
            .map_err(|error| self.failure(what, error))?;
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            status @ (401 | 403 | 404) => Err(self.unavailable(status)),
            _ => Err(self.failure(what, format!("the answer was {}", response.status()))),
        }
    }

    fn json<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T, SourceError> {
        let bytes = response
            .into_body()
            .into_with_config()
            .limit(MAX_ANSWER_BYTES)
            .read_to_vec();
        serde_json::from_slice(&bytes.map_err(|error| self.failure(FILE_LIST, error))?).map_err(
            |error| {
                self.failure(
                    FILE_LIST,
                    format!("the answer is not the hub's JSON ({error})"),
                )
            },
        )
    }

    fn remote_file(&self, entry: TreeEntry) -> Result<RemoteFile, SourceError> {
        let (checksum, size, digits) = entry
            .lfs
            .map_or((entry.oid, entry.size, 40), |lfs| (lfs.oid, lfs.size, 64));
        match is_hex(&checksum, digits) {
            true => Ok(RemoteFile {
                path: entry.path,
                size,
                checksum,
            }),
            // A gated repository shows strangers its files, with the checksums starred out.
            false if checksum.starts_with('*') => Err(self.unavailable(403)),
            false => {
                Err(self.failure(FILE_LIST, format!("{:?} has no valid checksum", entry.path)))
            }
        }
    }

    fn unavailable(&self, status: u16) -> SourceError {
        SourceError::RepositoryUnavailable {
            repository: self.repository.clone(),
            status,
        }
    }
}

/// The system's certificates, through a TLS library that needs no system package to build.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but aws-lc takes minutes to compile"
)]
fn tls() -> TlsConfig {
    let config = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    #[cfg(windows)]
    let config = config.provider(ureq::tls::TlsProvider::NativeTls);
    #[cfg(not(windows))]
    let config =
        config.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    config.build()
}

/// Only the query of the `Link` header: a mirror's links can point at another host.
fn next_page(page: &Response<Body>) -> Option<String> {
    let links = page.headers().get(header::LINK)?.to_str().ok()?;
    let link = links
        .split(',')
        .find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('?')?.1.split_once('>')?.0.to_owned())
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether the path stays inside the snapshot on every operating system.
fn is_safe_path(path: &str) -> bool {
    !path.contains(|c: char| c == '\\' || c == ':' || c.is_control())
        && path
            .split('/')
            .all(|segment| !segment.trim_matches(['.', ' ']).is_empty())
}
