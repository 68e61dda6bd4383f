//! Encoding pictures on a thread of their own, so that other requests go on, and only once.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use super::{Picture, cells, pixels};
use crate::background::SerialExecutor;
use crate::lock::lock;
use crate::native::{Failure, ImageChunk, ImageChunks, Projector};
use crate::plan::ENCODED_BYTES;
use crate::{Cancel, Error, Result, Token};

/// A picture's parts, which take no decoding to know.
pub(crate) struct ImageLayout {
    picture: Picture,
    pub(crate) cut: ImageChunks,
}

impl ImageLayout {
    pub(crate) fn tokens(&self) -> impl Iterator<Item = Token> {
        let tokens = |(index, part): (usize, &ImageChunk)| match *part {
            ImageChunk::Text(ref tokens) => tokens.clone(),
            ImageChunk::Cells {
                count, positions, ..
            } => cells::of_part(self.picture.digest(), index, count, positions).collect(),
        };
        self.cut.parts().iter().enumerate().flat_map(tokens)
    }
}

/// The numbers of each part.
pub(crate) type Encoded = Arc<[Vec<f32>]>;
/// Also says whether the encoder had to run.
pub(crate) type Encoding = Receiver<Result<(Encoded, bool)>>;

/// By digest, the least recently used first.
type EncodingCache = Mutex<VecDeque<([u8; 32], Encoded)>>;

/// How many pictures that could not be decoded are remembered.
const MOST_DAMAGED: usize = 1024;

pub(crate) struct Encoder {
    projector: Arc<Projector>,
    kept: Arc<EncodingCache>,
    damaged: Arc<Mutex<VecDeque<[u8; 32]>>>,
    executor: SerialExecutor,
}

impl Encoder {
    pub(crate) fn new(projector: &Arc<Projector>) -> Self {
        Self {
            projector: Arc::clone(projector),
            kept: Arc::default(),
            damaged: Arc::default(),
            executor: SerialExecutor::default(),
        }
    }

    pub(crate) fn has_refused(&self, picture: &Picture) -> bool {
        lock(&self.damaged).contains(picture.digest())
    }

    pub(crate) fn lay_out(&self, picture: &Picture) -> Result<ImageLayout> {
        let cut = self.projector.cut(picture.size(), None);
        Ok(ImageLayout {
            picture: picture.clone(),
            cut: cut.map_err(unusable)?,
        })
    }

    pub(crate) fn start(&self, layout: &ImageLayout, cancel: &Cancel) -> Result<Encoding> {
        let (done, encoding) = mpsc::channel();
        let (projector, kept) = (Arc::clone(&self.projector), Arc::clone(&self.kept));
        let (picture, cancel) = (layout.picture.clone(), cancel.clone());
        if let Some(encoded) = recall(&kept, &picture) {
            let _ = done.send(Ok((encoded, false)));
            return Ok(encoding);
        }
        let damaged = Arc::clone(&self.damaged);
        self.executor.push(move || {
            let remember = |_: &Error| {
                let mut damaged = lock(&damaged);
                damaged.push_front(*picture.digest());
                damaged.truncate(MOST_DAMAGED);
            };
            let decode = || pixels::decode(picture.bytes()).inspect_err(remember);
            let encode = || {
                let encoded = encode(&projector, picture.size(), decode, &cancel)?;
                keep(&kept, &picture, &encoded);
                Ok((encoded, true))
            };
            let _ = done.send(recall(&kept, &picture).map_or_else(encode, |it| Ok((it, false))));
        })?;
        Ok(encoding)
    }
}

#[cfg(all(test, feature = "engine", feature = "pictures"))]
impl Encoder {
    /// Lets it finish what it has, and then keeps it busy until the result is dropped.
    pub(crate) fn hold(&self) -> mpsc::Sender<()> {
        self.executor.wait_until_idle();
        let (hold, held) = mpsc::channel();
        self.executor.push(move || _ = held.recv()).unwrap();
        hold
    }
}

impl Drop for Encoder {
    /// So that the model's memory is free, and nothing computes while the process exits.
    fn drop(&mut self) {
        self.executor.wait_until_idle();
    }
}

fn encode(
    projector: &Arc<Projector>,
    size: (u32, u32),
    decode: impl FnOnce() -> Result<Vec<u8>>,
    cancel: &Cancel,
) -> Result<Encoded> {
    let go_on = || {
        (!cancel.is_cancelled())
            .then_some(())
            .ok_or(Error::Cancelled)
    };
    go_on()?;
    let cut = projector.cut(size, Some(&decode()?));
    let cut = cut.map_err(unusable)?;
    let blame = |failure: Failure| match failure.is_out_of_memory {
        true => unusable(failure),
        false => Error::inference(failure),
    };
    let encode = |part| go_on().and_then(|()| cut.encode(part).map_err(blame));
    (0..cut.parts().len()).map(encode).collect()
}

fn unusable(failure: Failure) -> Error {
    let fix = "send one of another size, or a smaller one";
    Error::invalid("a picture", failure.reason, fix)
}

fn recall(kept: &EncodingCache, picture: &Picture) -> Option<Encoded> {
    let mut kept = lock(kept);
    let place = kept
        .iter()
        .position(|(digest, _)| digest == picture.digest())?;
    let entry = kept.remove(place)?;
    kept.push_back(entry.clone());
    Some(entry.1)
}

fn keep(kept: &EncodingCache, picture: &Picture, encoded: &Encoded) {
    let bytes = |(_, parts): &(_, Encoded)| {
        parts
            .iter()
            .map(|part| size_of_val(&part[..]))
            .sum::<usize>()
    };
    let mut kept = lock(kept);
    kept.push_back((*picture.digest(), Arc::clone(encoded)));
    while kept.iter().map(bytes).sum::<usize>() > ENCODED_BYTES {
        kept.pop_front();
    }
}
