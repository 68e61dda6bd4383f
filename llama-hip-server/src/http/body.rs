//! A request's JSON body, within limits of size, time and depth.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use ggml_hip_layout::text;
use llama_hip::Diagnostic;
use llama_hip::worker::memory::{JsonSize, MAX_TEXT_BYTES, MIB, Reservation, SMALL_BYTES};
use llama_hip::worker::{RequestError, blocking};
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::client::RequestGuard;
use crate::error::ApiError;
use crate::memory::{BODIES, PARSING};

/// For paths that take pictures. What only looks like one is refused by the worker.
const MAX_BYTES: usize = 48 * MIB;
const PICTURE_PATHS: &[&str] = &[
    "/v1/chat/",
    STORING_PATH,
    "/v1/messages",
    "/api/chat",
    "/api/generate",
];
/// A small body here can name stored responses, which are then read as if they had been sent.
const STORING_PATH: &str = "/v1/responses";
const MAX_TIME: Duration = Duration::from_secs(30);
const ROOM_WAIT: Duration = Duration::from_secs(3);
/// How often a body's strings and values are copied on the way to its request.
const COPIES: usize = 3;
/// So that only a few threads parse at once.
const LEAST_PARSING: usize = 8 * MIB;

/// The bytes of a body, of any content type: `curl -d` sends the wrong one.
pub struct Body {
    bytes: Vec<u8>,
    parsing_cost: usize,
    request: RequestGuard,
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, _: &S) -> Result<Self, ApiError> {
        let guard = request.extensions_mut().remove::<RequestGuard>();
        let guard = guard.expect("an outer layer gives each request one");
        let path = request.uri().path();
        let limit = match PICTURE_PATHS.iter().any(|it| path.starts_with(it)) {
            true => MAX_BYTES,
            false => MAX_TEXT_BYTES,
        };
        let stored = if path.starts_with(STORING_PATH) {
            MAX_BYTES
        } else {
            0
        };
        let received = timeout(MAX_TIME, receive(request.into_body(), limit)).await;
        let (bytes, room) = received.map_err(|_| {
            let problem = Diagnostic::new(
                format!("the body took more than {MAX_TIME:?}"),
                "check its Content-Length",
            );
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", problem)
        })??;

        let is_small = bytes.len() <= SMALL_BYTES;
        let admit = move || {
            let size = JsonSize::within_limits(&bytes)?;
            let parsed = bytes.len() + size.structure;
            let needs_room = !is_small || size.structure > 4 * SMALL_BYTES;
            guard.admit(
                needs_room
                    .then(|| BODIES.resize(room, parsed))
                    .transpose()?,
            );
            Ok(Self {
                bytes,
                parsing_cost: (COPIES * (parsed + stored)).max(LEAST_PARSING),
                request: guard,
            })
        };
        if is_small {
            admit()
        } else {
            blocking(admit).await
        }
    }
}

impl Body {
    /// Parses the body, and gives its fields to `read`, whose time must be linear in them.
    pub async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(Map<String, Value>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let memory = PARSING.reserve(self.parsing_cost).await;
        blocking(move || {
            // The thread goes on if the client leaves.
            let _held = (memory, self.request);
            let fields = parse(&self.bytes)?;
            drop(self.bytes);
            read(fields)
        })
        .await
    }
}

async fn receive(
    body: axum::body::Body,
    limit: usize,
) -> Result<(Vec<u8>, Option<Reservation>), ApiError> {
    let declared = body.size_hint().exact();
    if declared > Some(limit as u64) {
        return Err(too_large(limit));
    }
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    let (mut room, mut reserved) = (None, SMALL_BYTES);
    while let Some(piece) = pieces.next().await {
        let piece =
            piece.map_err(|error| ApiError::malformed(&format!("cannot be read: {error}")))?;
        let length = bytes.len() + piece.len();
        if length > limit {
            return Err(too_large(limit));
        }
        if length > reserved {
            let likely = match length > MAX_TEXT_BYTES {
                true => limit,
                false => MAX_TEXT_BYTES,
            };
            // All at once, or bodies that each had a part would wait for each other.
            reserved = declared.map_or(likely, |it| it as usize).max(length);
            room = Some(BODIES.reserve_within(reserved, ROOM_WAIT).await?);
            bytes.reserve_exact(reserved - bytes.len());
        }
        bytes.extend_from_slice(&piece);
    }
    Ok((bytes, room))
}

/// serde_json refuses what nests 128 deep.
fn parse(bytes: &[u8]) -> Result<Map<String, Value>, ApiError> {
    let text = text::decode(bytes).map_err(|_| ApiError::malformed("is not UTF-8"))?;
    match serde_json::from_str(&text) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(ApiError::malformed("is not a JSON object")),
        Err(error) if error.to_string().starts_with("recursion limit") => {
            Err(ApiError::malformed("is nested too deeply, past 127 levels"))
        }
        Err(error) => Err(ApiError::malformed(&format!("is not JSON: {error}"))),
    }
}

fn too_large(limit: usize) -> ApiError {
    let pictures = if limit == MAX_BYTES {
        "with"
    } else {
        "without"
    };
    let most = limit / MIB;
    RequestError::too_large(&format!(
        "is larger than {most} MiB, {pictures} its pictures"
    ))
    .into()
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
