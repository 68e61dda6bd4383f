//! The tensors of one GGUF file, as they are taken from the safetensors.

use safetensors::Dtype;

use super::format::Float;
use super::shards::{Shards, Stored};
use crate::SourceError;

pub(super) struct Tensor {
    pub name: String,
    /// Outermost dimension first.
    pub shape: Vec<u64>,
    pub float: Float,
    pub values: Values,
}

pub(super) enum Values {
    Stored(Rows, Order),
    Computed(Vec<f32>),
}

/// The start of a stored tensor.
#[derive(Clone)]
pub(super) struct Rows {
    pub from: Stored,
    pub float: Float,
}

pub(super) enum Order {
    AsStored,
    /// The rows of each head of this width are interleaved: transformers rotates a Llama head's
    /// halves against each other, and llama.cpp neighbours.
    Interleaved(usize),
    /// All, and then all again with the second of these segment types in place of the first.
    ForBothSegments(Rows),
}

impl Tensor {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.float.size() as u64
    }

    pub fn reorder(&mut self, new: Order) {
        if let Values::Stored(_, order) = &mut self.values {
            *order = new;
        }
    }

    pub fn rows(&self) -> Option<Rows> {
        match &self.values {
            Values::Stored(rows, _) => Some(rows.clone()),
            Values::Computed(_) => None,
        }
    }

    /// Keeps `count` rows of a matrix, from the `first` on.
    pub fn narrow(&mut self, first: u32, count: u32) {
        if let Values::Stored(Rows { from, float }, _) = &mut self.values {
            from.offset += u64::from(first) * self.shape[1] * float.size() as u64;
        }
        self.shape[0] = count.into();
    }
}

pub(super) struct Tensors<'a> {
    /// What has not been taken.
    pub shards: &'a mut Shards,
    /// For matrices.
    pub float: Float,
    pub taken: Vec<Tensor>,
}

impl<'a> Tensors<'a> {
    pub fn new(shards: &'a mut Shards, float: Float) -> Self {
        Self {
            shards,
            float,
            taken: Vec::new(),
        }
    }

    pub fn weight(
        &mut self,
        from: &str,
        to: &str,
        shape: &[u64],
    ) -> Result<&mut Tensor, SourceError> {
        self.take(&format!("{from}.weight"), format!("{to}.weight"), shape)
    }

    pub fn bias(&mut self, from: &str, to: &str, width: u64) -> Result<&mut Tensor, SourceError> {
        self.take(&format!("{from}.bias"), format!("{to}.bias"), &[width])
    }

    pub fn with_bias(&mut self, from: &str, to: &str, shape: &[u64]) -> Result<(), SourceError> {
        self.weight(from, to, shape)?;
        self.bias(from, to, shape[0]).map(drop)
    }

    fn take(
        &mut self,
        from: &str,
        name: String,
        shape: &[u64],
    ) -> Result<&mut Tensor, SourceError> {
        let stored = self.shards.tensors.remove(from).ok_or_else(|| {
            SourceError::damaged(
                &self.shards.folder,
                format!("the weights lack the tensor {from}, which config.json implies"),
            )
        })?;
        let float = match stored.dtype {
            Dtype::F32 => Float::F32,
            Dtype::F16 => Float::F16,
            Dtype::BF16 => Float::BF16,
            other => {
                return Err(SourceError::unsupported(format!(
                    "importing {from} from the type {other:?}"
                )));
            }
        };
        if stored.shape != shape {
            let reason = format!(
                "{from} has the shape {:?}, and config.json implies {shape:?}",
                stored.shape
            );
            return Err(SourceError::damaged(&stored.file, reason));
        }
        let index = self.taken.len();
        self.taken.push(Tensor {
            name,
            shape: shape.to_vec(),
            float: if shape.len() == 1 {
                Float::F32
            } else {
                self.float
            },
            values: Values::Stored(
                Rows {
                    from: stored,
                    float,
                },
                Order::AsStored,
            ),
        });
        Ok(&mut self.taken[index])
    }
}
