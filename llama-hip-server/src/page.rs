//! The page at `/`. Its files are compiled in, and it asks only the paths that any client can.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::{HeaderMap, Method, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// Nothing runs or loads but the server's own files, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const DOCUMENT: &str = include_str!("../page/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal: $kind:expr,)*) => {
        &[$((concat!("/page/", $name), $kind, include_str!(concat!("../page/", $name)))),*]
    };
}

/// Each with its path, its media type and its text.
const FILES: &[(&str, &str, &str)] = files! {
    "icon.svg": "image/svg+xml",
    "style.css": "text/css; charset=utf-8",
    "api.js": SCRIPT,
    "chat.js": SCRIPT,
    "composer.js": SCRIPT,
    "dom.js": SCRIPT,
    "inline.js": SCRIPT,
    "main.js": SCRIPT,
    "markdown.js": SCRIPT,
    "message.js": SCRIPT,
    "models.js": SCRIPT,
    "status.js": SCRIPT,
    "store.js": SCRIPT,
};

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let add = |router: Router<S>, &(path, kind, text): &(&str, &'static str, &'static str)| {
        router.route(path, get(async move || send(kind, text)))
    };
    FILES.iter().fold(Router::new().route("/", get(root)), add)
}

/// Whether a request is for the page itself, which holds no secret and is where the key is typed.
pub fn is_asked(method: &Method, path: &str, headers: &HeaderMap) -> bool {
    let is_file = FILES.iter().any(|file| file.0 == path);
    matches!(*method, Method::GET | Method::HEAD) && (is_file || path == "/" && is_browser(headers))
}

fn is_browser(headers: &HeaderMap) -> bool {
    let accepted = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok());
    accepted.is_some_and(|types| types.contains("text/html"))
}

async fn root(OriginalUri(uri): OriginalUri, headers: HeaderMap) -> Response {
    let answer = match is_browser(&headers) {
        true => send("text/html; charset=utf-8", document(uri.path())),
        // Ollama's clients ask this to see whether it is up.
        false => "llama-hip is running".into_response(),
    };
    ([(header::VARY, "accept")], answer).into_response()
}

/// Mounted at `/llm`, the page's files are under `llm/` and not beside it.
fn document(path: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~%".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("&#{byte};"),
    };
    match path.rsplit('/').next().unwrap_or_default() {
        "" => DOCUMENT.into(),
        last => {
            let folder = String::from_iter(last.bytes().map(escape));
            DOCUMENT.replace("\"./page/", &format!("\"./{folder}/page/"))
        }
    }
}

fn send(kind: &'static str, text: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_DNS_PREFETCH_CONTROL, "off"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_is_under_100_kb() {
        let bytes = DOCUMENT.len() + FILES.iter().map(|file| file.2.len()).sum::<usize>();
        assert!(bytes < 100_000, "{bytes}");
    }

    #[test]
    fn a_mounted_page_finds_its_files_and_its_path_stays_text() {
        assert!(document("/").contains("src=\"./page/main.js\""));
        assert!(document("/a/llm").contains("src=\"./llm/page/main.js\""));
        assert!(document("/a\"b").contains("src=\"./a&#34;b/page/main.js\""));
    }
}
