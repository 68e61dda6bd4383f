//! Requests to the hub, each of which the caller can cancel. ureq reads the proxy variables.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{HeaderValue, Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::background::{self, Background};
use super::rate_limit::Waits;
use crate::source::settings::Settings;
use crate::store::Reporter;
use crate::{FetchStage, SourceError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a model that is already cached waits for news of a later version.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(3);
/// An answer that comes sooner is worth no report.
const SLOW: Duration = Duration::from_millis(400);
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
pub(super) const FILE_LIST: &str = "the list of files";

pub(super) struct Client {
    pub repository: String,
    agent: Agent,
    endpoint: String,
    /// What errors name, as the whole address may hold a password.
    host: String,
    authorization: Option<HeaderValue>,
    is_cached: bool,
    /// Not for a model that is cached, nor after the waits of one request were in vain.
    may_wait: Cell<bool>,
}

struct Request<'a> {
    path: String,
    /// What errors call it.
    what: &'a str,
    offset: u64,
    /// The last byte that is wanted, if not the file's.
    last: Option<u64>,
    timeout: Option<Duration>,
}

impl Client {
    pub fn new(
        settings: &Settings,
        repository: &str,
        is_cached: bool,
    ) -> Result<Self, SourceError> {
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
            is_cached,
            may_wait: Cell::new(!is_cached),
        })
    }

    /// The answer to a call of the repository's API, and its `Link` header.
    pub fn api<T: DeserializeOwned>(
        &self,
        call: &str,
        reporter: &mut Reporter<'_>,
    ) -> Result<(T, Option<HeaderValue>), SourceError> {
        let started = Instant::now();
        let mut waiting = |reporter: &mut Reporter<'_>| match started.elapsed() < SLOW {
            true => Ok(()),
            false => reporter.report(FetchStage::List, &self.repository, 0, 0),
        };
        let request = Request {
            path: format!("api/models/{}/{call}", self.repository),
            what: FILE_LIST,
            offset: 0,
            last: None,
            timeout: self.is_cached.then_some(UPDATE_TIMEOUT),
        };
        let response = self.get(&request, &mut waiting, reporter)?;
        if let Some(revision) = call.strip_prefix("revision/")
            && (response.headers().get("x-error-code")).is_some_and(|it| it == "RevisionNotFound")
        {
            return Err(SourceError::NoRevision {
                repository: self.repository.clone(),
                revision: revision.replace("%2F", "/"),
            });
        }
        let (mut head, body) = self.accept(response, FILE_LIST)?.into_parts();
        let read = move || {
            let body = body.into_with_config().limit(MAX_ANSWER_BYTES);
            body.read_to_vec().map_err(io::Error::other)
        };
        let bytes = (Background::once(read).receive(|| waiting(reporter))?)
            .map_err(|error| self.failure(FILE_LIST, error))?;
        let answer = serde_json::from_slice(&bytes).map_err(|error| {
            self.failure(
                FILE_LIST,
                format!("the answer is not the hub's JSON ({error})"),
            )
        })?;
        Ok((answer, head.headers.remove(header::LINK)))
    }

    /// A file's bytes and the offset at which they start, which is 0 if the server cannot resume.
    pub fn open(
        &self,
        commit: &str,
        path: &str,
        (offset, size): (u64, u64),
        reporter: &mut Reporter<'_>,
    ) -> Result<(u64, Body), SourceError> {
        let request = self.file_request(commit, path, offset);
        let mut waiting =
            |reporter: &mut Reporter<'_>| reporter.report(FetchStage::Download, path, offset, size);
        let response = self.get(&request, &mut waiting, reporter)?;
        let start = match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => {
                return self.open(commit, path, (0, size), reporter);
            }
            StatusCode::PARTIAL_CONTENT => offset,
            _ => 0,
        };
        Ok((start, self.accept(response, path)?.into_body()))
    }

    /// These bytes of a file, of which there must be at least one.
    #[cfg(feature = "import")]
    pub fn read_range(
        &self,
        commit: &str,
        path: &str,
        range: std::ops::Range<u64>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Vec<u8>, SourceError> {
        use io::Read;

        let request = Request {
            last: Some(range.end - 1),
            ..self.file_request(commit, path, range.start)
        };
        let mut waiting =
            |reporter: &mut Reporter<'_>| reporter.report(FetchStage::List, &self.repository, 0, 0);
        let response = self.get(&request, &mut waiting, reporter)?;
        let unwanted = match response.status() {
            StatusCode::PARTIAL_CONTENT => 0,
            _ => range.start,
        };
        let mut body = self.accept(response, path)?.into_body().into_reader();
        let read = move || {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            io::copy(&mut body.by_ref().take(unwanted), &mut io::sink())?;
            body.read_exact(&mut bytes).map(|()| bytes)
        };
        (Background::once(read).receive(|| waiting(reporter))?)
            .map_err(|error| self.failure(path, error))
    }

    fn file_request<'a>(&self, commit: &str, path: &'a str, offset: u64) -> Request<'a> {
        let escaped = utf8_percent_encode(path, ESCAPED);
        Request {
            path: format!("{}/resolve/{commit}/{escaped}", self.repository),
            what: path,
            offset,
            last: None,
            timeout: None,
        }
    }

    pub fn failure(&self, what: &str, cause: impl ToString) -> SourceError {
        let what = format!("{what} of {}", self.repository);
        SourceError::Network {
            what,
            host: self.host.clone(),
            cause: cause.to_string(),
        }
    }

    /// The first answer that asks for no wait.
    fn get(
        &self,
        request: &Request<'_>,
        waiting: &mut dyn FnMut(&mut Reporter<'_>) -> Result<(), SourceError>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Response<Body>, SourceError> {
        let mut waits = Waits::default();
        loop {
            let response = (self.send(request).receive(|| waiting(reporter))?)
                .map_err(|error| self.failure(request.what, error))?;
            let status = response.status();
            let Some(wait) = waits.asked(status, response.headers()) else {
                return Ok(response);
            };
            drop(response);
            let seconds = wait.as_secs();
            if !(self.may_wait.get() && waits.allow(wait)) {
                self.may_wait.set(false);
                let cause = format!("the answer was {status}; the next try is due in {seconds} s");
                return Err(self.failure(request.what, cause));
            }
            tracing::warn!("{} answered {status}; waiting {seconds} s", self.host);
            background::pause(wait, || {
                reporter.report(FetchStage::RateLimit, &self.repository, 0, 0)
            })?;
        }
    }

    fn send(&self, request: &Request<'_>) -> Background<Response<Body>> {
        let mut builder = self
            .agent
            .get(format!("{}/{}", self.endpoint, request.path));
        if let Some(authorization) = &self.authorization {
            builder = builder.header(header::AUTHORIZATION, authorization);
        }
        if request.offset > 0 || request.last.is_some() {
            let last = request.last.map_or(String::new(), |last| last.to_string());
            builder = builder.header(header::RANGE, format!("bytes={}-{last}", request.offset));
        }
        let builder = builder.config().timeout_global(request.timeout).build();
        Background::once(move || builder.call().map_err(io::Error::other))
    }

    fn accept(&self, response: Response<Body>, what: &str) -> Result<Response<Body>, SourceError> {
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            status @ (401 | 403 | 404) => Err(self.unavailable(status)),
            _ => Err(self.failure(what, format!("the answer was {}", response.status()))),
        }
    }

    pub fn unavailable(&self, status: u16) -> SourceError {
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
