//! Any route's answer, counted until it has been sent.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use hyper::body::{Frame, SizeHint};
use llama_hip::worker::RequestError;
use llama_hip::worker::memory::SMALL_BYTES;

use super::client::{Client, RequestGuard};
use crate::error::ApiError;
use crate::memory::OUTPUT;

struct GuardedBody {
    body: Body,
    _request: RequestGuard,
}

/// Keeps what a request holds until its answer has been sent.
pub async fn count_memory(mut request: Request, next: Next) -> Response {
    // Where an application accepts the connections, there is none to watch.
    let client = request
        .extensions_mut()
        .remove()
        .unwrap_or_else(Client::new);
    let guard = client.begin_request();
    request.extensions_mut().insert(guard.clone());
    let response = counted(next.run(request).await).await.into_response();
    response.map(|body| {
        Body::new(GuardedBody {
            body,
            _request: guard,
        })
    })
}

/// hyper would keep a whole answer for as long as its client takes. A stream counts its own backlog.
async fn counted(response: Response) -> Result<Response, ApiError> {
    let length = response.body().size_hint().exact();
    let Some(length) = length.filter(|&length| length > SMALL_BYTES as u64) else {
        return Ok(response);
    };
    let (mut head, body) = response.into_parts();
    let answer = axum::body::to_bytes(body, usize::MAX).await;
    let outbox = OUTPUT.hold(answer.map_err(|_| RequestError::stopping())?)?;
    let pieces = std::iter::from_fn(move || match outbox.next_piece(SMALL_BYTES / 4) {
        Ok(piece) => (!piece.is_empty()).then_some(Ok(piece)),
        Err(error) => {
            tracing::warn!("an answer is cut off: {}", error.diagnostic.cause);
            Some(Err(io::Error::other(error.diagnostic)))
        }
    });
    head.headers.insert(header::CONTENT_LENGTH, length.into());
    Ok(Response::from_parts(
        head,
        Body::from_stream(stream::iter(pieces)),
    ))
}

impl HttpBody for GuardedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
