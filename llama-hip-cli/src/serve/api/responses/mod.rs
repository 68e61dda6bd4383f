//! OpenAI's `/v1/responses`, with no state.

mod answer;
mod items;
mod request;

pub use self::answer::Responses;
