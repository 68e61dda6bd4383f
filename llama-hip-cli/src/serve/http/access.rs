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
use subtle::ConstantTimeEq;

use crate::problem::Problem;
use crate::serve::error::ApiError;

/// It needs no key, so that a supervisor can watch it.
pub const HEALTH: &str = "/health";
const ANY: &str = "*";

#[derive(Debug, clap::Args)]
#[group(id = "Access")]
#[command(next_help_heading = "Access")]
pub struct Flags {
    /// Require the header `Authorization: Bearer KEY`, or `x-api-key: KEY`.
    #[arg(long, value_name = "KEY", env = "LLAMA_HIP_API_KEY", hide_env_values = true, value_parser = key)]
    api_key: Option<String>,

    /// Also answer to this host name, to those under *.NAME, or to any with *; may be repeated.
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host_pattern)]
    allow_host: Vec<String>,

    /// Also answer web pages from this origin, SCHEME://*.NAME or SCHEME://*, or from any with *; may be repeated.
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = origin_pattern)]
    allow_origin: Vec<String>,
}

fn key(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        key => Ok(key.into()),
    }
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

impl Flags {
    /// For a server that was asked to listen on `name`, which is `address`.
    pub fn policy(mut self, name: &str, address: IpAddr) -> Policy {
        if !address.is_loopback() && self.api_key.is_none() {
            let cause = format!("anyone who can reach {name} can use the model");
            tracing::warn!("{}", Problem::new(cause, "set --api-key"));
        }
        self.allow_host.extend(host(name));
        Policy {
            flags: self,
            address,
        }
    }
}

/// Whether a request showed the key, or needs none.
#[derive(Clone, Copy)]
pub struct HasKey(pub bool);

pub struct Policy {
    flags: Flags,
    address: IpAddr,
}

fn is_this_machine(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn is_listed(allowed: &[String], value: &str) -> bool {
    allowed.iter().any(|entry| match entry.split_once(ANY) {
        Some((start, end)) => (value.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)),
        None => entry == value,
    })
}

impl Policy {
    fn allows_host(&self, header: &str) -> bool {
        // Unlike a name, an address cannot be pointed somewhere else.
        let is_ours = |ip: IpAddr| ip == self.address || self.address.is_unspecified();
        let host = host(header).unwrap_or_default();
        is_this_machine(&host)
            || host.parse().is_ok_and(is_ours)
            || is_listed(&self.flags.allow_host, &host)
    }

    fn allows_origin(&self, header: &str) -> bool {
        let authority = header.split_once("://").unwrap_or_default().1;
        host(authority).is_ok_and(|host| is_this_machine(&host))
            || is_listed(
                &self.flags.allow_origin,
                &origin(header).unwrap_or_default(),
            )
    }

    fn check_source(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let refuse = |name, flag, allows: fn(&Self, &str) -> bool| {
            let values = headers.get_all(name).into_iter();
            let mut values = values.map(|value| value.to_str().unwrap_or_default());
            values
                .find(|value| !allows(self, value))
                .map_or(Ok(()), |value| {
                    let problem = Problem::new(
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
        refuse("Origin", "--allow-origin", Self::allows_origin)
    }

    fn accepts_key(&self, headers: &HeaderMap) -> bool {
        let Some(key) = &self.flags.api_key else {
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
    State(policy): State<Arc<Policy>>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Err(refusal) = policy.check_source(request.headers()) {
        return refusal.into_response();
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let has_key = policy.accepts_key(request.headers());
    request.extensions_mut().insert(HasKey(has_key));
    let mut response = if request.method() == Method::OPTIONS {
        preflight(request.headers())
    } else if request.uri().path() == HEALTH || has_key {
        next.run(request).await
    } else {
        let problem = Problem::new(
            "the API key is missing or wrong",
            "send `Authorization: Bearer KEY`, or `x-api-key: KEY`",
        );
        ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", problem).into_response()
    };
    let headers = response.headers_mut();
    headers.insert(header::VARY, header::ORIGIN.into());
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

    fn listening_on(address: &str) -> Policy {
        let flags = Flags {
            api_key: None,
            allow_host: vec![host(" Box.Local:80").unwrap()],
            allow_origin: vec![origin("HTTPS://App.Example:443/chat/").unwrap()],
        };
        flags.policy(address, address.parse().unwrap())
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
    fn an_origin_must_match_in_scheme_and_port() {
        let policy = listening_on("127.0.0.1");
        for origin in [
            "https://app.example",
            "http://localhost:3000",
            "tauri://localhost",
        ] {
            assert!(policy.allows_origin(origin), "{origin}");
        }
        for origin in ["http://app.example", "https://app.example:8443", "null", ""] {
            assert!(!policy.allows_origin(origin), "{origin}");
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
            let mut policy = listening_on("127.0.0.1");
            policy.flags.allow_origin = vec![origin_pattern(pattern).unwrap()];
            assert!(policy.allows_origin(inside), "{inside}");
            assert!(!policy.allows_origin(outside), "{outside}");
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
        let mut policy = listening_on("127.0.0.1");
        policy.flags.allow_host = vec![host_pattern("*.Local").unwrap()];
        assert!(policy.allows_host("box.local:80") && !policy.allows_host("boxlocal"));
        assert!(host_pattern("box*").is_err() && host_pattern("*").is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_name_that_only_contains_an_allowed_one_is_refused(
            name in r"(localhost|127\.0\.0\.1|box\.local|app\.example)[.@#-][a-z]{1,8}\.test|[a-z]{1,8}[@-]?(localhost|box\.local|app\.example)",
        ) {
            let (policy, origin) = (listening_on("0.0.0.0"), format!("https://{name}"));
            prop_assert!(!policy.allows_host(&name));
            // No browser sends a fragment, and a URL's ends its origin.
            prop_assert!(name.contains('#') || !policy.allows_origin(&origin));
        }
    }
}
