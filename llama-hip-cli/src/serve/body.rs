//! A request's JSON body, within limits of size, time and depth.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::ApiError;
use crate::problem::Problem;

const MAX_MIB: usize = 4;
const MAX_TIME: Duration = Duration::from_secs(30);

/// The bytes of a body, of any content type: `curl -d` sends the wrong one.
pub struct Body(Bytes);

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, _: &S) -> Result<Self, ApiError> {
        let too_large = || {
            let problem = Problem::new(
                format!("the body is larger than {MAX_MIB} MiB"),
                "send less at once",
            );
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", problem)
        };
        if request.body().size_hint().lower() > (MAX_MIB << 20) as u64 {
            return Err(too_large());
        }
        DefaultBodyLimit::max(MAX_MIB << 20).apply(&mut request);
        match tokio::time::timeout(MAX_TIME, Bytes::from_request(request, &())).await {
            Ok(Ok(bytes)) => Ok(Self(bytes)),
            Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
            Ok(Err(error)) => Err(malformed(&format!("cannot be read: {error}"))),
            Err(_) => Err(ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                "body_too_slow",
                Problem::new(
                    format!("the body took more than {MAX_TIME:?}"),
                    "check its Content-Length",
                ),
            )),
        }
    }
}

impl Body {
    /// serde_json refuses what nests 128 deep.
    pub fn parse(self) -> Result<Fields, ApiError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&self.0);
        if is_malformed {
            return Err(malformed("is not UTF-8"));
        }
        match serde_json::from_str(&text) {
            Ok(Value::Object(mut fields)) => {
                // Clients write null for whatever they leave unset.
                fields.retain(|_, value| !value.is_null());
                Ok(Fields(fields.into()))
            }
            Ok(_) => Err(malformed("is not a JSON object")),
            Err(error) if error.to_string().starts_with("recursion limit") => {
                Err(malformed("is nested too deeply, past 127 levels"))
            }
            Err(error) => Err(malformed(&format!("is not JSON: {error}"))),
        }
    }
}

fn malformed(problem: &str) -> ApiError {
    let problem = Problem::new(
        format!("the body {problem}"),
        "send one JSON object, as OpenAI's API takes",
    );
    ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", problem)
}

/// A parsed body. Several types each read the fields that they know.
pub struct Fields(Value);

impl Fields {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_path_to_error::deserialize(&self.0).map_err(|error| {
            let (cause, fix) = (
                error.inner().to_string(),
                "send it as OpenAI's API takes it",
            );
            match error.path().iter().next() {
                Some(_) => ApiError::invalid(error.path(), cause, fix),
                None => ApiError::new(
                    StatusCode::BAD_REQUEST,
                    "missing_field",
                    Problem::new(cause, fix),
                ),
            }
        })
    }

    /// Refuses a feature that the server lacks, unless its value asks for nothing.
    pub fn refuse(&self, name: &str, neutral: Value) -> Result<(), ApiError> {
        match self.0.get(name) {
            Some(value) if *value != neutral => Err(ApiError::invalid(
                name,
                format!("only {neutral} is supported"),
                "leave it out",
            )),
            _ => Ok(()),
        }
    }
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
            let fields = Body(body.replace('\n', "\r\n").into()).parse().unwrap();
            prop_assert_eq!(fields.0, serde_json::json!({"prompt": text}));
        }

        #[test]
        fn a_body_that_is_cut_short_is_refused(text in ".*", cut: prop::sample::Index) {
            let body = Bytes::from(serde_json::json!({"prompt": text}).to_string());
            let error = Body(body.slice(..cut.index(body.len()))).parse().err().unwrap();
            prop_assert_eq!(&error.body()["error"]["code"], "invalid_json");
        }
    }
}
