//! A request's JSON body, within limits of size, time and depth.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde_json::{Map, Value};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::problem::Problem;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;

const MAX_TEXT_BYTES: usize = 4 << 20;
/// For paths that take pictures. Base64 parses into no more memory than it fills, unlike other JSON.
const MAX_BYTES: usize = 48 << 20;
const PICTURE_PATHS: &[&str] = &[
    "/v1/chat/",
    "/v1/responses",
    "/v1/messages",
    "/api/chat",
    "/api/generate",
];
/// No number, and no word, is this long.
const BASE64_RUN: usize = 60;
const MAX_TIME: Duration = Duration::from_secs(30);
/// A body up to this size needs no room, so stalled uploads cannot keep ordinary requests out.
const SMALL_BYTES: usize = 64 << 10;
const ROOM_WAIT: Duration = Duration::from_secs(3);

/// The bytes that all larger bodies share, until they are parsed.
struct Room {
    bytes: usize,
    free: Semaphore,
}

static TEXT_ROOM: Room = Room::new(64 << 20);
static PICTURE_ROOM: Room = Room::new(256 << 20);
/// Parsed JSON can take many times the memory of its text, so few bodies are parsed at once.
static PARSERS: Semaphore = Semaphore::const_new(4);

/// The bytes of a body, of any content type: `curl -d` sends the wrong one.
pub struct Body {
    bytes: Vec<u8>,
    _room: Option<SemaphorePermit<'static>>,
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let takes_pictures = PICTURE_PATHS
            .iter()
            .any(|path| request.uri().path().starts_with(path));
        let limit = if takes_pictures {
            MAX_BYTES
        } else {
            MAX_TEXT_BYTES
        };
        let received = timeout(MAX_TIME, Self::receive(request.into_body(), limit)).await;
        received.map_err(|_| {
            let problem = Problem::new(
                format!("the body took more than {MAX_TIME:?}"),
                "check its Content-Length",
            );
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", problem)
        })?
    }
}

impl Room {
    const fn new(bytes: usize) -> Self {
        Self {
            bytes,
            free: Semaphore::const_new(bytes),
        }
    }

    /// All at once, or bodies that each had a part would wait for each other.
    async fn take(bytes: usize) -> Result<SemaphorePermit<'static>, ApiError> {
        let room = if bytes > MAX_TEXT_BYTES {
            &PICTURE_ROOM
        } else {
            &TEXT_ROOM
        };
        let granted = timeout(ROOM_WAIT, room.free.acquire_many(bytes as u32)).await;
        granted.ok().and_then(Result::ok).ok_or_else(|| {
            let cause = format!(
                "other large bodies fill the {} MiB that they share",
                room.bytes >> 20
            );
            ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "overloaded",
                Problem::new(cause, "try again later"),
            )
        })
    }
}

impl Body {
    async fn receive(body: axum::body::Body, limit: usize) -> Result<Self, ApiError> {
        let declared = body.size_hint().exact();
        if declared > Some(limit as u64) {
            return Err(too_large(limit));
        }
        let (mut pieces, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), None);
        while let Some(piece) = pieces.next().await {
            let piece =
                piece.map_err(|error| ApiError::malformed(&format!("cannot be read: {error}")))?;
            let length = bytes.len() + piece.len();
            if length > limit {
                return Err(too_large(limit));
            }
            if length
                > room
                    .as_ref()
                    .map_or(SMALL_BYTES, SemaphorePermit::num_permits)
            {
                let likely = if length > MAX_TEXT_BYTES {
                    limit
                } else {
                    MAX_TEXT_BYTES
                };
                let most = declared
                    .map_or(likely, |declared| declared as usize)
                    .max(length);
                room = Some(Room::take(most).await?);
                bytes.reserve_exact(most - bytes.len());
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Self { bytes, _room: room })
    }

    /// Parses the body, and gives its fields to `read`, whose time must be linear in them.
    pub async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(Map<String, Value>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let turn = PARSERS.acquire().await;
        blocking(move || {
            let (_turn, body) = (turn, self);
            read(parse(&body.bytes)?)
        })
        .await
    }
}

/// serde_json refuses what nests 128 deep.
fn parse(bytes: &[u8]) -> Result<Map<String, Value>, ApiError> {
    if bytes.len() > MAX_TEXT_BYTES && bytes.len() - base64_bytes(bytes) > MAX_TEXT_BYTES {
        return Err(too_large(MAX_TEXT_BYTES));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(ApiError::malformed("is not UTF-8"));
    }
    match serde_json::from_str(&text) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(ApiError::malformed("is not a JSON object")),
        Err(error) if error.to_string().starts_with("recursion limit") => {
            Err(ApiError::malformed("is nested too deeply, past 127 levels"))
        }
        Err(error) => Err(ApiError::malformed(&format!("is not JSON: {error}"))),
    }
}

fn base64_bytes(bytes: &[u8]) -> usize {
    let runs = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/\\".contains(byte));
    runs.map(<[u8]>::len)
        .filter(|&length| length >= BASE64_RUN)
        .sum()
}

fn too_large(limit: usize) -> ApiError {
    let pictures = if limit == MAX_BYTES {
        "with"
    } else {
        "without"
    };
    let cause = format!(
        "the body is larger than {} MiB, {pictures} its pictures",
        limit >> 20
    );
    ApiError::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "body_too_large",
        Problem::new(cause, "send less at once"),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_survives_a_byte_order_mark_and_crlf(text in ".*") {
            let body = format!("\u{feff}{:#}", serde_json::json!({"prompt": text, "unset": null}));
            let fields = parse(body.replace('\n', "\r\n").as_bytes()).unwrap();
            prop_assert_eq!(Value::from(fields), serde_json::json!({"prompt": text, "unset": null}));
        }

        #[test]
        fn a_body_that_is_cut_short_is_refused(text in ".*", cut: prop::sample::Index) {
            let body = serde_json::json!({"prompt": text}).to_string().into_bytes();
            let error = parse(&body[..cut.index(body.len())]).err().unwrap();
            prop_assert_eq!(error.code, "invalid_json");
        }
    }
}
