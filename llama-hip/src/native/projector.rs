//! A model's picture encoder, and pictures as it cuts them up.

use std::ops::Range;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};

use ggml_hip_layout::os::PICTURES;
use ggml_hip_sys::LoadError;
use ggml_hip_sys::raw::pictures_bindings::{self as raw, Pictures};

use super::context_params::flash_attention_type;
use super::{BackendDevice, Context, ContextParams, Failure, Model, Native, c_path, locks};
use crate::lock::lock;
use crate::{Cancel, Token};

#[derive(Clone)]
pub(crate) struct ProjectorParams {
    native: Native,
    library: &'static Pictures,
    threads: usize,
    flash_attention: Option<bool>,
}

impl ProjectorParams {
    pub(crate) fn new(native: Native, context: ContextParams) -> Result<Self, LoadError> {
        static LIBRARY: OnceLock<Result<Pictures, LoadError>> = OnceLock::new();
        // SAFETY: this is that library's table.
        let open = || unsafe {
            (native.runtime()).open_extra(PICTURES, "pictures", Pictures::from_library)
        };
        Ok(Self {
            native,
            library: LIBRARY.get_or_init(open).as_ref().map_err(Clone::clone)?,
            threads: context.threads,
            flash_attention: context.flash_attention,
        })
    }

    fn to_raw(&self, gpu: Option<&BackendDevice>) -> raw::lh_projector_params {
        raw::lh_projector_params {
            device: gpu.map_or(ptr::null_mut(), |gpu| gpu.handle.0),
            threads: self.threads.try_into().unwrap_or(1),
            flash_attention: flash_attention_type(self.flash_attention),
            batch: ContextParams::USUAL_BATCH as i32,
        }
    }

    /// The bytes that it would take on `gpu`, and on the host.
    pub(crate) fn measure(
        &self,
        path: &Path,
        gpu: Option<&BackendDevice>,
    ) -> Result<[u64; 2], Failure> {
        let (_alone, path, mut bytes) = (locks::reading_projector(), c_path(path)?, [0; 2]);
        // SAFETY: every pointer outlives the call, which has the lock and writes two numbers.
        self.native.check(|_| unsafe {
            (self.library).lh_projector_measure(
                path.as_ptr(),
                &self.to_raw(gpu),
                bytes.as_mut_ptr(),
            )
        })?;
        Ok(bytes)
    }
}

pub(crate) struct Projector {
    pointer: NonNull<raw::lh_projector>,
    library: &'static Pictures,
    encoding: Mutex<()>,
    model: Arc<Model>,
}

// SAFETY: it is tied to no thread, and only encoding writes to it, under `encoding`.
unsafe impl Send for Projector {}
// SAFETY: as for `Send`.
unsafe impl Sync for Projector {}

pub(crate) enum ImageChunk {
    Text(Vec<Token>),
    Cells {
        count: usize,
        positions: usize,
        is_causal: bool,
    },
}

pub(crate) struct ImageChunks {
    pointer: NonNull<raw::lh_picture>,
    projector: Arc<Projector>,
    parts: Vec<ImageChunk>,
}

// SAFETY: it is plain data, which nothing writes to.
unsafe impl Send for ImageChunks {}
// SAFETY: as for `Send`.
unsafe impl Sync for ImageChunks {}

/// Some cells of one part of a picture, with the numbers of that whole part.
pub(crate) struct ChunkSlice<'a> {
    pub(crate) cut: &'a ImageChunks,
    pub(crate) part: usize,
    pub(crate) numbers: &'a [f32],
    pub(crate) cells: Range<usize>,
}

impl Projector {
    pub(crate) fn load(
        path: &Path,
        model: &Arc<Model>,
        params: &ProjectorParams,
        gpu: Option<&BackendDevice>,
    ) -> Result<Self, Failure> {
        let (_alone, path, library) = (locks::reading_projector(), c_path(path)?, params.library);
        // SAFETY: every pointer outlives the call, which has the lock, and the result keeps the model.
        let pointer = model.native.pointer(|_| unsafe {
            library.lh_projector_new(path.as_ptr(), model.pointer.as_ptr(), &params.to_raw(gpu))
        })?;
        Ok(Self {
            pointer,
            library,
            encoding: Mutex::new(()),
            model: Arc::clone(model),
        })
    }

    /// Without its `rgb` bytes a picture has the same parts, and cannot be encoded.
    pub(crate) fn cut(
        self: &Arc<Self>,
        (width, height): (u32, u32),
        rgb: Option<&[u8]>,
    ) -> Result<ImageChunks, Failure> {
        let size = 3 * u128::from(width) * u128::from(height);
        if size == 0 || rgb.is_some_and(|rgb| rgb.len() as u128 != size) {
            return Err(Failure::new("the picture has another size"));
        }
        let rgb = rgb.map_or(ptr::null(), <[u8]>::as_ptr);
        // SAFETY: the projector is live, and `rgb` is null or has every pixel.
        let pointer = self.model.native.pointer(|_| unsafe {
            (self.library).lh_picture_new(self.pointer.as_ptr(), width, height, rgb)
        })?;
        let mut cut = ImageChunks {
            pointer,
            projector: Arc::clone(self),
            parts: Vec::new(),
        };
        // SAFETY: the picture is live.
        let count = unsafe { self.library.lh_picture_part_count(pointer.as_ptr()) };
        cut.parts = (0..count)
            .map(|index| cut.read_part(index))
            .collect::<Result<_, _>>()?;
        Ok(cut)
    }
}

impl Drop for Projector {
    fn drop(&mut self) {
        // SAFETY: it is live, and ours alone.
        let free = |_: &_| unsafe { self.library.lh_projector_free(self.pointer.as_ptr()) };
        self.model.native.call(free);
    }
}

impl ImageChunks {
    pub(crate) fn parts(&self) -> &[ImageChunk] {
        &self.parts
    }

    fn read_part(&self, index: usize) -> Result<ImageChunk, Failure> {
        let (projector, mut part) = (&self.projector, raw::lh_part::default());
        let (owner, picture) = (projector.pointer.as_ptr(), self.pointer.as_ptr());
        // SAFETY: both are live, and the shim checks the index.
        (projector.model.native).check(|_| unsafe {
            projector
                .library
                .lh_picture_part(owner, picture, index, &mut part)
        })?;
        let part = match NonNull::new(part.tokens.cast_mut()) {
            // SAFETY: the picture owns that many tokens, which have the layout of `Token`.
            Some(tokens) => ImageChunk::Text(
                unsafe { std::slice::from_raw_parts(tokens.as_ptr().cast(), part.cells) }.to_vec(),
            ),
            None => ImageChunk::Cells {
                count: part.cells,
                positions: part.positions,
                is_causal: part.is_causal,
            },
        };
        let is_unknown = |&token: &Token| token as usize >= projector.model.vocabulary_size();
        match &part {
            ImageChunk::Text(tokens) if tokens.iter().any(is_unknown) => Err(Failure::new(
                "the projector needs tokens that the model lacks",
            )),
            _ => Ok(part),
        }
    }

    /// The numbers of a part's cells. Text has none.
    pub(crate) fn encode(&self, index: usize) -> Result<Vec<f32>, Failure> {
        let Some(ImageChunk::Cells { count, .. }) = self.parts.get(index) else {
            return Ok(Vec::new());
        };
        let Projector {
            pointer,
            library,
            encoding,
            model,
        } = &*self.projector;
        let mut numbers = vec![0.0; count * model.input_width()];
        let _encoding = lock(encoding);
        // SAFETY: both are live, we have the lock, and the shim checks the size.
        model.native.check(|_| unsafe {
            let (room, size) = (numbers.as_mut_ptr(), numbers.len());
            library.lh_picture_encode(pointer.as_ptr(), self.pointer.as_ptr(), index, room, size)
        })?;
        model.progress.fetch_add(1, Ordering::Relaxed);
        Ok(numbers)
    }
}

impl Drop for ImageChunks {
    fn drop(&mut self) {
        // SAFETY: it is live, and ours alone.
        unsafe { (self.projector.library).lh_picture_free(self.pointer.as_ptr()) }
    }
}

impl Context {
    /// Starts a batch of `piece` alone, whose part begins at `position`.
    pub(super) fn decode_picture(
        &mut self,
        piece: &ChunkSlice<'_>,
        (sequence, position): (usize, usize),
        cancel: Option<&Cancel>,
    ) -> Result<(), Failure> {
        let projector = &piece.cut.projector;
        if piece.cells.len() > self.batch_limit() {
            return Err(Failure::new("the picture does not fit the context's batch"));
        }
        let cells = raw::lh_cells {
            part: piece.part,
            numbers: piece.numbers.as_ptr(),
            size: piece.numbers.len(),
            position: position.try_into().unwrap_or(-1),
            sequence: self.sequence_id(sequence)?,
            first: piece.cells.start,
            count: piece.cells.len(),
        };
        let (context, picture) = (self.raw(), piece.cut.pointer.as_ptr());
        // SAFETY: all are live, the context is ours alone, and the shim checks the sizes. llama.cpp
        // copies the numbers, and refuses a width that is not its model's.
        self.start(cancel, |_| unsafe {
            (projector.library).lh_picture_decode(
                context,
                projector.pointer.as_ptr(),
                picture,
                &cells,
            )
        })
    }
}
