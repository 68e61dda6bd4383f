use std::io::{self, Write};
use std::ops::Range;

use half::f16;

use crate::Rng;

/// A larger tensor is pieced together from this much noise, so that gigabytes take seconds.
const POOL_BYTES: usize = 1 << 19;

/// How a tensor is stored, with ggml's number for the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightType {
    /// Single precision.
    F32 = 0,
    /// Half precision.
    F16 = 1,
    /// 4 bits, in blocks of 32.
    Q4_0 = 2,
    /// 8 bits, in blocks of 32.
    Q8_0 = 8,
    /// 4 bits, in blocks of 256: the model's width must be a multiple of that.
    Q4K = 12,
    /// 6 bits, in blocks of 256.
    Q6K = 14,
    /// Integers, which no valid model has for weights.
    I32 = 26,
    /// 4-bit floats, in blocks of 32.
    Mxfp4 = 39,
}

impl WeightType {
    /// Values and bytes in one block.
    fn block(self) -> (usize, usize) {
        match self {
            Self::F32 | Self::I32 => (1, 4),
            Self::F16 => (1, 2),
            Self::Q4_0 => (32, 18),
            Self::Q8_0 => (32, 34),
            Self::Q4K => (256, 144),
            Self::Q6K => (256, 210),
            Self::Mxfp4 => (32, 17),
        }
    }

    /// llama.cpp's number for a file whose matrices mostly have this type.
    pub(crate) fn file_type(self) -> u32 {
        match self {
            Self::F32 | Self::I32 => 0,
            Self::F16 => 1,
            Self::Q4_0 => 2,
            Self::Q8_0 => 7,
            Self::Q4K => 15,
            Self::Q6K => 18,
            Self::Mxfp4 => 38,
        }
    }

    /// A quantised block is noise under a scale: each divisor is the deviation of its integers.
    fn fill_block(self, block: &mut [u8], rng: &mut Rng, mean: f32, deviation: f32) {
        let half = |value: f32| f16::from_f32(value).to_le_bytes();
        match self {
            Self::F32 | Self::I32 => {
                return block.copy_from_slice(&rng.around(mean, deviation).to_le_bytes());
            }
            Self::F16 => return block.copy_from_slice(&half(rng.around(mean, deviation))),
            _ => rng.fill(block),
        }
        // The integers of most formats average -0.5, which a random sign cancels.
        let signed = deviation * rng.pick(&[-1.0, 1.0]);
        match self {
            Self::Q4_0 => block[..2].copy_from_slice(&half(signed / 4.61)),
            Self::Q8_0 => block[..2].copy_from_slice(&half(signed / 73.9)),
            // Its scale is a power of two.
            Self::Mxfp4 => block[0] = (127.0 + (deviation / 2.9).log2()).round() as u8,
            Self::Q4K => {
                block[..2].copy_from_slice(&half(deviation / 4.61));
                block[2..4].copy_from_slice(&half(deviation / 4.61 * 7.5));
                // Every packed 6-bit scale and minimum is 1.
                block[4..12].fill(0x01);
                block[12..16].fill(0x11);
            }
            _ => {
                block[192..208].fill(1);
                block[208..].copy_from_slice(&half(signed / 18.5));
            }
        }
    }
}

/// A tensor whose random values are made as it is written.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its name in the file.
    pub name: String,
    /// Innermost dimension first.
    pub shape: Vec<usize>,
    /// How it is stored.
    pub kind: WeightType,
    pub(crate) mean: f32,
    pub(crate) deviation: f32,
    pub(crate) zero_rows: Range<usize>,
    /// Given values, in place of random ones.
    pub(crate) values: Option<Vec<f32>>,
    /// The tensor whose random values it has.
    pub(crate) copy_of: Option<String>,
}

impl Tensor {
    /// Makes all its values zero.
    pub fn clear(&mut self) {
        self.zero_rows = 0..self.rows();
    }

    /// Stores `value(row, column)` in single precision.
    pub fn set_values(&mut self, value: impl Fn(usize, usize) -> f32) {
        let columns = self.shape[0];
        let values = (0..self.rows() * columns).map(|at| value(at / columns, at % columns));
        (self.kind, self.values) = (WeightType::F32, Some(values.collect()));
    }

    fn rows(&self) -> usize {
        self.shape[1..].iter().product()
    }

    fn row_bytes(&self) -> usize {
        let (values, bytes) = self.kind.block();
        assert!(
            self.shape[0].is_multiple_of(values),
            "{} is too narrow for {:?}",
            self.name,
            self.kind
        );
        self.shape[0] / values * bytes
    }

    pub(crate) fn bytes(&self) -> usize {
        self.rows() * self.row_bytes()
    }

    pub(crate) fn write(&self, seed: u64, out: &mut impl Write) -> io::Result<()> {
        if let Some(values) = &self.values {
            return values.iter().try_for_each(|&value| match self.kind {
                WeightType::F16 => out.write_all(&f16::from_f32(value).to_le_bytes()),
                _ => out.write_all(&value.to_le_bytes()),
            });
        }
        let mut rng = Rng::named(seed, self.copy_of.as_ref().unwrap_or(&self.name));
        let block_bytes = self.kind.block().1;
        let blocks = self.bytes().min(POOL_BYTES) / block_bytes;
        let mut pool = vec![0; blocks * block_bytes];
        for block in pool.chunks_mut(block_bytes) {
            self.kind
                .fill_block(block, &mut rng, self.mean, self.deviation);
        }

        let mut row = vec![0; self.row_bytes()];
        // Four pieces to a row keep rows distinct, and so keep logits from tying.
        let piece_blocks = (row.len() / block_bytes).div_ceil(4);
        for index in 0..self.rows() {
            if self.zero_rows.contains(&index) {
                row.fill(0);
            } else if pool.len() == self.bytes() {
                row.copy_from_slice(&pool[index * self.row_bytes()..][..self.row_bytes()]);
            } else {
                for piece in row.chunks_mut(piece_blocks * block_bytes) {
                    let start = rng.below(blocks - piece_blocks) * block_bytes;
                    piece.copy_from_slice(&pool[start..][..piece.len()]);
                }
            }
            out.write_all(&row)?;
        }
        Ok(())
    }
}
