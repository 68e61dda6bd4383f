//! llama.cpp's chat templates, and the reply parsers that it derives from them.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use ggml_hip_sys::raw;

use super::{Failure, Grammar, Model, copy, lend};
use crate::Token;

pub(crate) struct Template {
    pointer: NonNull<raw::lh_template>,
    model: Arc<Model>,
}

// SAFETY: a template is plain data, with a pointer to the vocabulary that `model` keeps alive.
unsafe impl Send for Template {}
// SAFETY: rendering only reads it; llama.cpp's own server renders one from many threads.
unsafe impl Sync for Template {}

impl Template {
    pub(crate) fn new(model: &Arc<Model>, source: &str) -> Result<Self, Failure> {
        // SAFETY: the model is live, and the shim copies the text.
        let pointer = model.native.pointer(|shim| unsafe {
            shim.lh_template_new(model.pointer.as_ptr(), lend(source))
        })?;
        Ok(Self {
            pointer,
            model: Arc::clone(model),
        })
    }

    pub(crate) fn supports_tools(&self) -> Result<bool, Failure> {
        let mut supported = false;
        // SAFETY: the template is live.
        self.model.native.check(|shim| unsafe {
            shim.lh_template_supports_tools(self.pointer.as_ptr(), &mut supported)
        })?;
        Ok(supported)
    }

    /// `request` is the JSON object that shim.h describes.
    pub(crate) fn render(&self, request: &str) -> Result<Turn, Failure> {
        // SAFETY: the template is live, and the shim copies the text.
        let pointer = self
            .model
            .native
            .pointer(|shim| unsafe { shim.lh_turn_new(self.pointer.as_ptr(), lend(request)) })?;
        Ok(Turn {
            pointer,
            model: Arc::clone(&self.model),
        })
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        // SAFETY: the template is live and ours alone; turns keep no pointer into it.
        self.model
            .native
            .call(|shim| unsafe { shim.lh_template_free(self.pointer.as_ptr()) });
    }
}

/// A rendered prompt, and the parser for the reply to it.
pub(crate) struct Turn {
    pointer: NonNull<raw::lh_turn>,
    model: Arc<Model>,
}

// SAFETY: a turn is plain data, with a pointer to the vocabulary that `model` keeps alive.
unsafe impl Send for Turn {}

pub(crate) struct ParsedReply {
    pub(crate) text: String,
    pub(crate) reasoning: String,
    pub(crate) tool_calls: Vec<ParsedCall>,
}

pub(crate) struct ParsedCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl Turn {
    pub(crate) fn prompt(&self) -> String {
        // SAFETY: the turn is live, and owns the text.
        self.model
            .native
            .call(|shim| unsafe { copy(shim.lh_turn_prompt(self.pointer.as_ptr())) })
    }

    /// The JSON object that shim.h describes.
    pub(crate) fn settings(&self) -> String {
        let native = self.model.native;
        // SAFETY: the turn is live, and owns the text.
        native.call(|shim| unsafe { copy(shim.lh_turn_settings(self.pointer.as_ptr())) })
    }

    /// What keeps the reply's tool calls well-formed, wherever they come.
    pub(crate) fn tool_grammar(&self) -> Result<Option<Grammar>, Failure> {
        self.grammar(self.model.native.runtime().shim().lh_turn_grammar)
    }

    /// What matches a call that starts at once, if a marker opens this format's calls.
    pub(crate) fn call_grammar(&self) -> Result<Option<Grammar>, Failure> {
        self.grammar(self.model.native.runtime().shim().lh_turn_call_grammar)
    }

    fn grammar(
        &self,
        make: unsafe extern "C" fn(*const raw::lh_turn, *mut *mut raw::lh_grammar) -> bool,
    ) -> Result<Option<Grammar>, Failure> {
        let (native, turn) = (self.model.native, self.pointer.as_ptr());
        let mut grammar = ptr::null_mut();
        // SAFETY: the turn is live.
        native.check(|_| unsafe { make(turn, &mut grammar) })?;
        // SAFETY: the shim hands over a new grammar for this model's vocabulary.
        Ok(NonNull::new(grammar).map(|grammar| unsafe { Grammar::own(&self.model, grammar) }))
    }

    /// The reply as it would be with `text` added.
    pub(crate) fn preview(&mut self, text: &str) -> Result<ParsedReply, Failure> {
        let turn = self.pointer.as_ptr();
        // SAFETY: the turn is live and ours alone, and the shim copies the text.
        self.parse(|shim, reply| unsafe { shim.lh_turn_preview(turn, lend(text), reply) })
    }

    /// Adds `text`, in which tokens start at the given offsets, and parses the reply so far.
    pub(crate) fn feed(
        &mut self,
        text: &str,
        starts: &[(usize, Token)],
        last: bool,
    ) -> Result<ParsedReply, Failure> {
        let mut tokens = vec![raw::LLAMA_TOKEN_NULL; text.len()];
        for &(offset, token) in starts {
            if let Some(start) = tokens.get_mut(offset) {
                *start = token.cast_signed();
            }
        }
        let turn = self.pointer.as_ptr();
        // SAFETY: the turn is live and ours alone, and `tokens` has an item for each byte.
        self.parse(|shim, reply| unsafe {
            shim.lh_turn_feed(turn, lend(text), tokens.as_ptr(), last, reply)
        })
    }

    fn parse(
        &mut self,
        call: impl FnOnce(&raw::Shim, &mut raw::lh_reply) -> bool,
    ) -> Result<ParsedReply, Failure> {
        let mut reply = raw::lh_reply::default();
        self.model.native.check(|shim| call(shim, &mut reply))?;
        // SAFETY: the turn owns the calls and all of these texts, until it is next used.
        unsafe {
            let calls = (0..reply.tool_call_count).map(|index| *reply.tool_calls.add(index));
            Ok(ParsedReply {
                text: copy(reply.text),
                reasoning: copy(reply.reasoning),
                tool_calls: calls
                    .map(|call| ParsedCall {
                        id: copy(call.id),
                        name: copy(call.name),
                        arguments: copy(call.arguments),
                    })
                    .collect(),
            })
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // SAFETY: the turn is live and ours alone.
        self.model
            .native
            .call(|shim| unsafe { shim.lh_turn_free(self.pointer.as_ptr()) });
    }
}
