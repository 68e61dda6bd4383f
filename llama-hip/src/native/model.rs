//! A loaded model, with its vocabulary and adapters.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ggml_hip_sys::raw;

use super::{DraftHead, Failure, ModelParams, Native, c_path, lend, locks};
use crate::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
    Text,
    /// Added to the vocabulary whole, such as `<think>`. The tokenizer always matches it by its spelling.
    Added,
    Control,
    EndOfGeneration,
}

pub(crate) struct Model {
    pub(super) native: Native,
    pub(super) pointer: NonNull<raw::llama_model>,
    pub(super) vocab: *const raw::llama_vocab,
    /// With their scales. The model frees them.
    pub(super) adapters: Vec<(NonNull<raw::llama_adapter_lora>, f32)>,
    /// Creating a context may write to the model.
    pub(super) creating_context: Mutex<()>,
    /// The batches and pictures' parts that have been computed on it.
    pub(super) progress: AtomicU64,
    /// A draft head from a file of its own.
    head: Option<Arc<Self>>,
    /// The model keeps pointers into these.
    params: ModelParams,
}

// SAFETY: llama.cpp ties no model to a thread.
unsafe impl Send for Model {}
// SAFETY: a loaded model is only read, except under `creating_context` or through `&mut self`.
unsafe impl Sync for Model {}

struct Progress<'a> {
    report: &'a mut dyn FnMut(f32) -> bool,
    panic: Option<Box<dyn Any + Send>>,
}

unsafe extern "C" fn report_progress(fraction: f32, progress: *mut c_void) -> bool {
    // SAFETY: `Model::load` passes its `Progress`, and does not touch it until loading returns.
    let progress = unsafe { &mut *progress.cast::<Progress<'_>>() };
    let report = AssertUnwindSafe(|| (progress.report)(fraction));
    locks::calling_back(|| catch_unwind(report)).unwrap_or_else(|panic| {
        progress.panic = Some(panic);
        false
    })
}

impl Model {
    /// Loading stops when `report` returns false.
    pub(crate) fn load(
        path: &Path,
        params: ModelParams,
        report: &mut dyn FnMut(f32) -> bool,
    ) -> Result<Self, Failure> {
        let (native, path) = (params.native, c_path(path)?);
        let mut progress = Progress {
            report,
            panic: None,
        };
        let raw_params = raw::llama_model_params {
            progress_callback: Some(report_progress),
            progress_callback_user_data: (&raw mut progress).cast(),
            ..params.to_raw()
        };
        // SAFETY: the path, the parameters and `progress` outlive the call, which alone reports progress.
        let loaded =
            native.pointer(|shim| unsafe { shim.lh_model_load(path.as_ptr(), &raw_params) });
        let model = loaded.map(|pointer| Self {
            native,
            pointer,
            // SAFETY: the model is live.
            vocab: unsafe { native.llama().llama_model_get_vocab(pointer.as_ptr()) },
            adapters: Vec::new(),
            creating_context: Mutex::new(()),
            progress: AtomicU64::new(0),
            head: None,
            params,
        });
        match progress.panic {
            Some(panic) => resume_unwind(panic),
            None => model,
        }
    }

    pub(crate) fn add_adapter(&mut self, path: &Path, scale: f32) -> Result<(), Failure> {
        let path = c_path(path)?;
        // SAFETY: the model is live, and `&mut self` shows that no context uses it.
        let adapter = self.native.pointer(|shim| unsafe {
            shim.lh_adapter_load(self.pointer.as_ptr(), path.as_ptr())
        })?;
        self.adapters.push((adapter, scale));
        Ok(())
    }

    /// Loads the draft head that was planned, if that has a file of its own.
    pub(crate) fn add_head(&mut self) -> Result<(), Failure> {
        if let Some(DraftHead::File { path, .. }) = &self.params.head {
            let head = Self::load(path, self.params.for_head(), &mut |_| true)?;
            self.head = Some(Arc::new(head));
        }
        Ok(())
    }

    /// The weights that hold its draft head.
    pub(super) fn head(self: &Arc<Self>) -> Option<Arc<Self>> {
        match self.params.head.as_ref()? {
            DraftHead::BuiltIn => Some(Arc::clone(self)),
            DraftHead::File { .. } => self.head.clone(),
        }
    }

    /// Whether it is a plain decoder or encoder, as opposed to one that needs its own decoding loop.
    pub(crate) fn is_single_stage(&self) -> bool {
        let (llama, model) = (self.native.llama(), self.pointer.as_ptr());
        // SAFETY: the model is live.
        unsafe {
            !(llama.llama_model_is_diffusion(model)
                || llama.llama_model_has_encoder(model) && llama.llama_model_has_decoder(model))
        }
    }

    pub(crate) fn progress(&self) -> u64 {
        self.progress.load(Ordering::Relaxed)
    }

    /// The tokens that open the text before a gap, the text after it, and what fills it.
    pub(crate) fn infill_tokens(&self) -> Option<[Token; 3]> {
        let (llama, vocab) = (self.native.llama(), self.vocab);
        // SAFETY: the vocabulary lives as long as the model, and these only read its fields.
        let ids = unsafe {
            [
                llama.llama_vocab_fim_pre(vocab),
                llama.llama_vocab_fim_suf(vocab),
                llama.llama_vocab_fim_mid(vocab),
            ]
        };
        ids.iter()
            .all(|&id| id >= 0)
            .then(|| ids.map(i32::cast_unsigned))
    }

    pub(crate) fn is_recurrent(&self) -> bool {
        let (llama, model) = (self.native.llama(), self.pointer.as_ptr());
        // SAFETY: the model is live.
        unsafe { llama.llama_model_is_recurrent(model) || llama.llama_model_is_hybrid(model) }
    }

    /// Zero if every layer attends to the whole context.
    pub(crate) fn sliding_window(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { self.native.llama().llama_model_n_swa(self.pointer.as_ptr()) }
            .try_into()
            .unwrap_or(0)
    }

    pub(crate) fn embedding_width(&self) -> usize {
        // SAFETY: the model is live.
        unsafe {
            self.native
                .llama()
                .llama_model_n_embd_out(self.pointer.as_ptr())
        }
        .try_into()
        .unwrap_or(0)
    }

    /// How many numbers stand for a token on their way in.
    pub(super) fn input_width(&self) -> usize {
        // SAFETY: the model is live.
        let width = unsafe { (self.native.llama()).llama_model_n_embd_inp(self.pointer.as_ptr()) };
        width.try_into().unwrap_or(0)
    }

    pub(super) fn label_count(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { (self.native.llama()).llama_model_n_cls_out(self.pointer.as_ptr()) as usize }
    }

    pub(crate) fn vocabulary_size(&self) -> usize {
        // SAFETY: the vocabulary lives as long as the model.
        unsafe { self.native.llama().llama_vocab_n_tokens(self.vocab) }
            .try_into()
            .unwrap_or(0)
    }

    /// The tokens that the model expects before and after a whole text.
    pub(crate) fn frame(&self) -> (Option<Token>, Option<Token>) {
        let (llama, vocab) = (self.native.llama(), self.vocab);
        // SAFETY: the vocabulary lives as long as the model, and these only read its fields.
        let (first, last) = unsafe {
            if llama.llama_vocab_type(vocab) == raw::LLAMA_VOCAB_TYPE_WPM {
                (
                    Some(llama.llama_vocab_bos(vocab)),
                    Some(llama.llama_vocab_sep(vocab)),
                )
            } else {
                (
                    llama
                        .llama_vocab_get_add_bos(vocab)
                        .then(|| llama.llama_vocab_bos(vocab)),
                    llama
                        .llama_vocab_get_add_eos(vocab)
                        .then(|| llama.llama_vocab_eos(vocab)),
                )
            }
        };
        let valid = |id: Option<i32>| id?.try_into().ok();
        (valid(first), valid(last))
    }

    /// What follows the first of two texts, after the last token of its frame.
    pub(crate) fn second_separator(&self) -> Option<Token> {
        let (llama, vocab) = (self.native.llama(), self.vocab);
        // SAFETY: the vocabulary lives as long as the model, and these only read its fields.
        let separator = unsafe {
            let ends_frame = llama.llama_vocab_type(vocab) == raw::LLAMA_VOCAB_TYPE_WPM;
            (!ends_frame && llama.llama_vocab_get_add_sep(vocab))
                .then(|| llama.llama_vocab_sep(vocab))
        };
        separator?.try_into().ok()
    }

    /// Tokens that the model's makers say never to generate.
    pub(crate) fn suppressed_tokens(&self) -> &[Token] {
        let mut count = 0;
        // SAFETY: the vocabulary lives as long as the model.
        let tokens = unsafe {
            self.native
                .llama()
                .llama_vocab_get_suppress_tokens(self.vocab, &mut count)
        };
        match usize::try_from(count) {
            // SAFETY: the vocabulary owns these `count` ids, which have the layout of `Token`.
            Ok(count @ 1..) => unsafe { std::slice::from_raw_parts(tokens.cast(), count) },
            _ => &[],
        }
    }

    /// Appends the tokens of `text`. `control` lets the spellings of control tokens match.
    pub(crate) fn tokenize(
        &self,
        text: &str,
        control: bool,
        tokens: &mut Vec<Token>,
    ) -> Result<(), Failure> {
        let capacity = text.len() + 8;
        fill(tokens, capacity, |room, capacity| {
            let mut count = 0;
            // SAFETY: `room` has `capacity` writable items, with the layout of `llama_token`.
            self.native.check(|shim| unsafe {
                shim.lh_tokenize(
                    self.vocab,
                    lend(text),
                    control,
                    room.cast(),
                    capacity,
                    &mut count,
                )
            })?;
            Ok(count)
        })
    }

    /// Appends the bytes that `token` decodes to.
    pub(crate) fn piece(&self, token: Token, bytes: &mut Vec<u8>) -> Result<TokenKind, Failure> {
        let mut found = raw::lh_token::default();
        fill(bytes, 32, |room, capacity| {
            // SAFETY: `room` has `capacity` writable bytes; a wrong id throws, and the shim catches that.
            self.native.check(|shim| unsafe {
                shim.lh_token_piece(
                    self.vocab,
                    token.cast_signed(),
                    room.cast(),
                    capacity,
                    &mut found,
                )
            })?;
            Ok(found.size)
        })?;
        Ok(if found.ends_generation {
            TokenKind::EndOfGeneration
        } else if found.attributes & (raw::LLAMA_TOKEN_ATTR_CONTROL | raw::LLAMA_TOKEN_ATTR_UNKNOWN)
            != 0
        {
            TokenKind::Control
        } else if found.attributes & raw::LLAMA_TOKEN_ATTR_USER_DEFINED != 0 {
            TokenKind::Added
        } else {
            TokenKind::Text
        })
    }
}

/// Appends through a function that returns how many items it wrote, or minus the room that it needs.
fn fill<T: Copy + Default>(
    items: &mut Vec<T>,
    mut room: usize,
    mut write: impl FnMut(*mut T, i32) -> Result<i32, Failure>,
) -> Result<(), Failure> {
    let start = items.len();
    loop {
        items.resize(start + room, T::default());
        let written = write(
            items[start..].as_mut_ptr(),
            room.try_into().unwrap_or(i32::MAX),
        )?;
        room = written.unsigned_abs() as usize;
        if written >= 0 {
            items.truncate(start + room);
            return Ok(());
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: whatever was made from the model holds it in an `Arc`, so is gone by now.
        self.native
            .call(|_| unsafe { self.native.llama().llama_model_free(self.pointer.as_ptr()) });
    }
}
