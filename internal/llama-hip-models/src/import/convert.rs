//! Streams a tensor from safetensors in its GGUF type and row order, a few rows at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};
use zerocopy::IntoBytes;

use super::format::Float;
use super::tensors::{Order, Rows, Tensor, Values};
use crate::SourceError;

const CHUNK_VALUES: usize = 1 << 18;

// Both formats are little-endian, and their bytes are read and written as numbers in place.
const _: () = assert!(cfg!(target_endian = "little"));

pub(super) fn stream(
    tensor: &Tensor,
    emit: &mut dyn FnMut(&[u8]) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let count = tensor.shape[0] as usize;
    match &tensor.values {
        Values::Computed(values) => emit(values.as_bytes()),
        Values::Stored(rows, Order::AsStored) => {
            stream_rows(tensor, (rows, count), None, &[], emit)
        }
        Values::Stored(rows, Order::Interleaved(head)) => {
            stream_rows(tensor, (rows, count), Some(*head), &[], emit)
        }
        Values::Stored(rows, Order::ForBothSegments(types)) => {
            let width = tensor.shape[1] as usize;
            let both = open(types).and_then(|mut file| read(&mut file, types.float, 2 * width));
            let both = both.map_err(SourceError::io("read", &types.from.file))?;
            let shift: Vec<_> = (0..width).map(|at| both[width + at] - both[at]).collect();
            stream_rows(tensor, (rows, count / 2), None, &[], emit)?;
            stream_rows(tensor, (rows, count / 2), None, &shift, emit)
        }
    }
}

fn open(Rows { from, .. }: &Rows) -> std::io::Result<File> {
    let mut file = File::open(&from.file)?;
    file.seek(SeekFrom::Start(from.offset)).map(|_| file)
}

/// Adds `shift`, unless that is empty, to each row.
fn stream_rows(
    tensor: &Tensor,
    (stored, rows): (&Rows, usize),
    interleaved_head: Option<usize>,
    shift: &[f32],
    emit: &mut dyn FnMut(&[u8]) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let Rows { from, float } = stored;
    let cannot_read = SourceError::io("read", &from.file);
    let mut file = open(stored).map_err(&cannot_read)?;
    let row_values = tensor.shape[1..].iter().product::<u64>() as usize;
    let chunk_rows = interleaved_head.unwrap_or(CHUNK_VALUES.div_ceil(row_values.max(1)));
    for first_row in (0..rows).step_by(chunk_rows) {
        let count = chunk_rows.min(rows - first_row) * row_values;
        let mut values = read(&mut file, *float, count).map_err(&cannot_read)?;
        (values.iter_mut().zip(shift.iter().cycle())).for_each(|(value, shift)| *value += shift);
        let limit = if tensor.float == Float::F16 {
            f16::MAX.to_f32()
        } else {
            f32::MAX
        };
        match values
            .iter()
            .find(|value| !(-limit..=limit).contains(*value))
        {
            Some(value) if value.is_finite() => {
                return Err(SourceError::Quantization {
                    problem: format!("{} holds {value}, which is too large for F16", tensor.name),
                    choices: vec!["BF16".to_owned(), "F32".to_owned()],
                });
            }
            Some(value) => {
                return Err(SourceError::damaged(
                    &from.file,
                    format!("{} holds {value}", tensor.name),
                ));
            }
            None => {}
        }
        if interleaved_head.is_some() {
            let (first, second) = values.split_at(count / 2);
            let pairs = first.chunks(row_values).zip(second.chunks(row_values));
            values = pairs.flat_map(<[_; 2]>::from).collect::<Vec<_>>().concat();
        }
        match tensor.float {
            Float::F32 => emit(values.as_bytes())?,
            Float::F16 => emit(narrow::<f16>(&values).as_bytes())?,
            Float::BF16 => emit(narrow::<bf16>(&values).as_bytes())?,
        }
    }
    Ok(())
}

fn read(file: &mut File, float: Float, count: usize) -> std::io::Result<Vec<f32>> {
    let mut values = vec![0.0; count];
    if float == Float::F32 {
        return file.read_exact(values.as_mut_bytes()).map(|()| values);
    }
    let mut bits = vec![0u16; count];
    file.read_exact(bits.as_mut_bytes())?;
    match float {
        Float::F16 => bits
            .reinterpret_cast::<f16>()
            .convert_to_f32_slice(&mut values),
        _ => bits
            .reinterpret_cast::<bf16>()
            .convert_to_f32_slice(&mut values),
    }
    Ok(values)
}

fn narrow<T: Clone + Default + IntoBytes>(values: &[f32]) -> Vec<T>
where
    [T]: HalfFloatSliceExt,
{
    let mut narrowed = vec![T::default(); values.len()];
    narrowed.convert_from_f32_slice(values);
    narrowed
}
