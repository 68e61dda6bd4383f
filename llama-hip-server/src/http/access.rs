//! Who may ask.
//!
//! Any web page can make a browser send requests to this machine. Its `Origin` gives it away; and if
//! it points its own name at this machine to become the same origin, its `Host` does.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use llama_hip::Diagnostic;
use subtle::ConstantTimeEq;

use crate::error::ApiError;
use crate::page;

/// It needs no key, so that a supervisor can watch it.
pub const HEALTH: &str = "/health";
const ANY: &str = "*";

/// Who may ask a server.
///
/// Any web page can make a browser send requests to this machine. So by default a request's `Host` must
/// be `localhost` or a loopback address, and so must any `Origin` but that of the server's own page.
#[derive(Clone, Default)]
#[must_use]
pub struct Access {
    api_key: Option<String>,
    hosts: Vec<String>,
    origins: Vec<String>,
    address: Option<IpAddr>,
}

impl Access {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires the header `Authorization: Bearer KEY`, or `x-api-key: KEY`, on every path but `/health` and the page's own files.
    pub fn api_key(mut self, key: &str) -> Result<Self, Diagnostic> {
        if key.trim().is_empty() {
            return Err(Diagnostic::new(
                "the API key is empty",
                "give one, or leave it unset",
            ));
        }
        self.api_key = Some(key.trim().into());
        Ok(self)
    }

    /// Also answers to this host name, to those under `*.NAME`, or to any with `*`.
    pub fn allow_host(mut self, pattern: &str) -> Result<Self, Diagnostic> {
        self.hosts
            .push(host_pattern(pattern).map_err(invalid(pattern))?);
        Ok(self)
    }

    /// Also answers web pages from this origin, from `SCHEME://*.NAME` or `SCHEME://*`, or from any with `*`.
    pub fn allow_origin(mut self, pattern: &str) -> Result<Self, Diagnostic> {
        self.origins
            .push(origin_pattern(pattern).map_err(invalid(pattern))?);
        Ok(self)
    }

    /// Also answers to the name and the address that the server listens on. An unspecified address,
    /// such as `0.0.0.0`, stands for every address.
    pub fn listening_on(mut self, name: &str, address: IpAddr) -> Self {
        self.hosts.extend(host(name));
        self.address = Some(address);
        self
    }
}

/// Without the key.
impl std::fmt::Debug for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Access")
            .field("hosts", &self.hosts)
            .field("origins", &self.origins))
        .finish_non_exhaustive()
    }
}

fn invalid(pattern: &str) -> impl FnOnce(&'static str) -> Diagnostic {
    move |fix| Diagnostic::new(format!("invalid value '{pattern}'"), fix)
}

/// The name or address in `HOST[:PORT]`, in one spelling.
fn host(text: &str) -> Result<String, &'static str> {
    let authority = text.trim().parse::<Authority>().ok();
    let authority = authority.filter(|authority| !authority.as_str().contains('@'));
    let authority = authority.ok_or("write a name such as gpu-box.local")?;
    Ok(authority
        .host()
        .trim_matches(['[', ']'])
        .to_ascii_lowercase())
}

/// A URL's origin, as a browser spells it.
fn origin(text: &str) -> Result<String, &'static str> {
    const FORM: &str = "write an origin such as https://chat.example.com";
    let text = text.trim().to_ascii_lowercase();
    let url: Uri = text.parse().map_err(|_| FORM)?;
    match (url.scheme_str(), url.authority(), url.port_u16()) {
        (Some(scheme @ "http"), Some(authority), Some(80))
        | (Some(scheme @ "https"), Some(authority), Some(443)) => {
            Ok(format!("{scheme}://{}", authority.host()))
        }
        (Some(scheme), Some(authority), _) => Ok(format!("{scheme}://{authority}")),
        _ if text == ANY => Ok(text),
        _ => Err(FORM),
    }
}

fn host_pattern(text: &str) -> Result<String, &'static str> {
    host(text).and_then(|host| check_pattern(&host).map(|()| host))
}

fn origin_pattern(text: &str) -> Result<String, &'static str> {
    let origin = origin(text)?;
    check_pattern(origin.split_once("://").map_or(&origin, |(_, rest)| rest))?;
    Ok(origin)
}

/// Refuses a `HOST[:PORT]` that no header would match, or that would match a stranger's name.
fn check_pattern(authority: &str) -> Result<(), &'static str> {
    let name = authority.strip_prefix("*.").unwrap_or(authority);
    if authority != ANY && name.contains(['*', '@']) {
        return Err(
            "a * can only stand for the whole name, or open it as in *.example.com; \
                    and an @ has no place in it",
        );
    }
    Ok(())
}

/// Whether a request showed the key, or needs none.
#[derive(Clone, Copy)]
pub struct HasKey(pub bool);

fn is_this_machine(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn is_listed(allowed: &[String], value: &str) -> bool {
    allowed.iter().any(|entry| match entry.split_once(ANY) {
        Some((start, end)) => (value.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)),
        None => entry == value,
    })
}

impl Access {
    fn allows_host(&self, header: &str) -> bool {
        // Unlike a name, an address cannot be pointed somewhere else.
        let is_ours = |ip: IpAddr| {
            self.address
                .is_some_and(|own| ip == own || own.is_unspecified())
        };
        let host = host(header).unwrap_or_default();
        is_this_machine(&host) || host.parse().is_ok_and(is_ours) || is_listed(&self.hosts, &host)
    }

    fn allows_origin(&self, header: &str) -> bool {
        let authority = header.split_once("://").unwrap_or_default().1;
        host(authority).is_ok_and(|host| is_this_machine(&host))
            || is_listed(&self.origins, &origin(header).unwrap_or_default())
    }

    /// Whether the request comes from a page at the very address that it asks. Where `*` allows any
    /// name, that may be a stranger's page with its name pointed here, which only a key keeps out.
    fn is_from_own_page(&self, headers: &HeaderMap) -> bool {
        let only = |name| match Vec::from_iter(headers.get_all(name))[..] {
            [value] => value.to_str().ok(),
            _ => None,
        };
        let origin = only(header::ORIGIN).and_then(|origin| origin.split_once("://"));
        let (Some(("http" | "https", authority)), Some(asked)) = (origin, only(header::HOST))
        else {
            return false;
        };
        let mut named = self.clone();
        named.hosts.retain(|pattern| pattern != ANY);
        authority.eq_ignore_ascii_case(asked)
            && (self.api_key.is_some() || named.allows_host(asked))
    }

    fn check_source(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let refuse = |name, flag, allows: fn(&Self, &str) -> bool| {
            let values = headers.get_all(name).into_iter();
            let mut values = values.map(|value| value.to_str().unwrap_or_default());
            values
                .find(|value| !allows(self, value))
                .map_or(Ok(()), |value| {
                    let problem = Diagnostic::new(
                        format!("the {name} header {value:?} is not allowed"),
                        format!("if it is yours, start the server with {flag}"),
                    );
                    Err(ApiError::new(
                        StatusCode::FORBIDDEN,
                        "foreign_request",
                        problem,
                    ))
                })
        };
        refuse("Host", "--allow-host", Self::allows_host)?;
        if self.is_from_own_page(headers) {
            return Ok(());
        }
        refuse("Origin", "--allow-origin", Self::allows_origin)
    }

    fn accepts_key(&self, headers: &HeaderMap) -> bool {
        let Some(key) = &self.api_key else {
            return true;
        };
        let given = headers
            .get(header::AUTHORIZATION)
            .map(HeaderValue::as_bytes);
        let bearer = given
            .and_then(|given| given.split_at_checked("bearer ".len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, given)| given);
        let mut given = bearer
            .into_iter()
            .chain(headers.get("x-api-key").map(HeaderValue::as_bytes));
        given.any(|given| given.trim_ascii().ct_eq(key.as_bytes()).into())
    }
}

/// Checks a request before its body is read, and lets an allowed page read the answer.
pub async fn guard(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Err(refusal) = access.check_source(request.headers()) {
        return refusal.into_response();
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let has_key = access.accepts_key(request.headers());
    request.extensions_mut().insert(HasKey(has_key));
    let path = request.uri().path();
    let is_public = path == HEALTH || page::is_asked(request.method(), path, request.headers());
    let mut response = if request.method() == Method::OPTIONS {
        preflight(request.headers())
    } else if is_public || has_key {
        next.run(request).await
    } else {
        let problem = Diagnostic::new(
            "the API key is missing or wrong",
            "send `Authorization: Bearer KEY`, or `x-api-key: KEY`",
        );
        ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", problem).into_response()
    };
    let headers = response.headers_mut();
    headers.append(header::VARY, header::ORIGIN.into());
    headers.extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}

/// A browser asks this first, and without the key.
fn preflight(request: &HeaderMap) -> Response {
    let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")];
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let headers = asked.map(|asked| [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())]);
    (StatusCode::NO_CONTENT, methods, headers, ()).into_response()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn listening_on(address: &str) -> Access {
        let access = Access::new().allow_host(" Box.Local:80").unwrap();
        let access = access
            .allow_origin("HTTPS://App.Example:443/chat/")
            .unwrap();
        access.listening_on(address, address.parse().unwrap())
    }

    #[test]
    fn addresses_are_allowed_only_where_the_server_listens() {
        let (local, public) = (listening_on("127.0.0.1"), listening_on("0.0.0.0"));
        for host in [
            "localhost",
            "LOCALHOST:80",
            "127.0.0.1:1",
            "[::1]:8080",
            "box.local:9",
        ] {
            assert!(
                local.allows_host(host) && public.allows_host(host),
                "{host}"
            );
        }
        assert!(public.allows_host("192.0.2.1:8080") && !local.allows_host("192.0.2.1:8080"));
        assert!(!public.allows_host("") && !public.allows_origin("http://192.0.2.1"));
    }

    #[test]
    fn the_servers_own_page_is_allowed_wherever_its_host_is_named() {
        let allows = |access: &Access, host: &str, origin: &str| {
            let headers = [(header::HOST, host), (header::ORIGIN, origin)];
            let headers = headers.map(|(name, value)| (name, value.parse().unwrap()));
            access.check_source(&HeaderMap::from_iter(headers)).is_ok()
        };
        let public = listening_on("0.0.0.0");
        assert!(allows(&public, "192.0.2.1:8080", "http://192.0.2.1:8080"));
        assert!(allows(&public, "box.local", "https://Box.local"));
        assert!(!allows(&public, "192.0.2.1:8080", "http://192.0.2.1:9090"));
        assert!(!allows(&public, "other.test", "http://other.test"));
        let any = public.allow_host("*").unwrap();
        assert!(!allows(&any, "other.test", "http://other.test"));
        assert!(allows(
            &any.api_key("k").unwrap(),
            "other.test",
            "http://other.test"
        ));
    }

    #[test]
    fn an_origin_must_match_in_scheme_and_port() {
        let access = listening_on("127.0.0.1");
        for origin in [
            "https://app.example",
            "http://localhost:3000",
            "tauri://localhost",
        ] {
            assert!(access.allows_origin(origin), "{origin}");
        }
        for origin in ["http://app.example", "https://app.example:8443", "null", ""] {
            assert!(!access.allows_origin(origin), "{origin}");
        }
    }

    #[test]
    fn a_wildcard_is_honoured_or_refused_at_the_start() {
        for (pattern, inside, outside) in [
            (
                "vscode-webview://*",
                "vscode-webview://0a1b",
                "https://0a1b",
            ),
            ("https://*.a.test/", "https://x.y.a.test", "https://xa.test"),
            (
                "https://*.a.test",
                "https://x.a.test",
                "https://x.test/.a.test",
            ),
            (
                "http://*.a.test:81",
                "http://x.a.test:81",
                "http://x.a.test",
            ),
        ] {
            let mut access = listening_on("127.0.0.1");
            access.origins = vec![origin_pattern(pattern).unwrap()];
            assert!(access.allows_origin(inside), "{inside}");
            assert!(!access.allows_origin(outside), "{outside}");
        }
        for pattern in [
            "https://*a.test",
            "https://a.*",
            "http://a.test:*",
            "*://a.test",
            "http://me@a.test",
        ] {
            assert!(origin_pattern(pattern).is_err(), "{pattern}");
        }
        let mut access = listening_on("127.0.0.1");
        access.hosts = vec![host_pattern("*.Local").unwrap()];
        assert!(access.allows_host("box.local:80") && !access.allows_host("boxlocal"));
        assert!(host_pattern("box*").is_err() && host_pattern("*").is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_name_that_only_contains_an_allowed_one_is_refused(
            name in r"(localhost|127\.0\.0\.1|box\.local|app\.example)[.@#-][a-z]{1,8}\.test|[a-z]{1,8}[@-]?(localhost|box\.local|app\.example)",
        ) {
            let (access, origin) = (listening_on("0.0.0.0"), format!("https://{name}"));
            prop_assert!(!access.allows_host(&name));
            // No browser sends a fragment, and a URL's ends its origin.
            prop_assert!(name.contains('#') || !access.allows_origin(&origin));
        }
    }
}
