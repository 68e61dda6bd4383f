//! A request's JSON body, within limits of size, time and depth.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::error::ApiError;
use super::fields::Fields;
use super::state::blocking;
use crate::problem::Problem;

const MAX_BYTES: usize = 4 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
/// A body up to this size needs no room, so stalled uploads cannot keep ordinary requests out.
const SMALL_BYTES: usize = 64 << 10;
const ROOM_BYTES: usize = 64 << 20;
const ROOM_WAIT: Duration = Duration::from_secs(3);

/// The bytes that all larger bodies share, until they are parsed.
static ROOM: Semaphore = Semaphore::const_new(ROOM_BYTES);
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
        let received = timeout(MAX_TIME, Self::receive(request.into_body())).await;
        received.map_err(|_| {
            let problem = Problem::new(
                format!("the body took more than {MAX_TIME:?}"),
                "check its Content-Length",
            );
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", problem)
        })?
    }
}

impl Body {
    async fn receive(body: axum::body::Body) -> Result<Self, ApiError> {
        let most = body.size_hint().exact().unwrap_or(MAX_BYTES as u64);
        if most > MAX_BYTES as u64 {
            return Err(too_large());
        }
        let (mut pieces, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), None);
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|error| malformed(&format!("cannot be read: {error}")))?;
            let length = bytes.len() + piece.len();
            if length > MAX_BYTES {
                return Err(too_large());
            }
            if length > SMALL_BYTES && room.is_none() {
                // All at once, or bodies that each had a part would wait for each other.
                let granted = timeout(ROOM_WAIT, ROOM.acquire_many(most as u32)).await;
                room = Some(granted.ok().and_then(Result::ok).ok_or_else(no_room)?);
                bytes.reserve_exact(most as usize - bytes.len());
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Self { bytes, _room: room })
    }

    /// Parses the body, and gives its fields to `read`, whose time must be linear in them.
    pub async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(Fields) -> Result<T, ApiError> + Send + 'static,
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
fn parse(bytes: &[u8]) -> Result<Fields, ApiError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(malformed("is not UTF-8"));
    }
    match serde_json::from_str(&text) {
        Ok(Value::Object(fields)) => Ok(fields.into()),
        Ok(_) => Err(malformed("is not a JSON object")),
        Err(error) if error.to_string().starts_with("recursion limit") => {
            Err(malformed("is nested too deeply, past 127 levels"))
        }
        Err(error) => Err(malformed(&format!("is not JSON: {error}"))),
    }
}

fn too_large() -> ApiError {
    let problem = Problem::new(
        format!("the body is larger than {} MiB", MAX_BYTES >> 20),
        "send less at once",
    );
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", problem)
}

fn no_room() -> ApiError {
    let problem = Problem::new(
        format!(
            "other large bodies fill the {} MiB that they share",
            ROOM_BYTES >> 20
        ),
        "try again later",
    );
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", problem)
}

fn malformed(problem: &str) -> ApiError {
    let problem = Problem::new(
        format!("the body {problem}"),
        "send one JSON object, as OpenAI's API takes",
    );
    ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", problem)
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
            prop_assert_eq!(fields.read::<Value>().unwrap(), serde_json::json!({"prompt": text}));
        }

        #[test]
        fn a_body_that_is_cut_short_is_refused(text in ".*", cut: prop::sample::Index) {
            let body = serde_json::json!({"prompt": text}).to_string().into_bytes();
            let error = parse(&body[..cut.index(body.len())]).err().unwrap();
            prop_assert_eq!(&error.body()["error"]["code"], "invalid_json");
        }
    }
}
