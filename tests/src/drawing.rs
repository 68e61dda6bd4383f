//! PNG files for a model to look at.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};

/// Five columns and seven rows, the top first.
const LETTERS: [(char, [u8; 7]); 4] = [
    ('S', [0x0f, 0x10, 0x10, 0x0e, 0x01, 0x01, 0x1e]),
    ('T', [0x1f, 0x04, 0x04, 0x04, 0x04, 0x04, 0x04]),
    ('O', [0x0e, 0x11, 0x11, 0x11, 0x11, 0x11, 0x0e]),
    ('P', [0x1e, 0x11, 0x11, 0x1e, 0x10, 0x10, 0x10]),
];
const DOT: u32 = 24;

/// A picture whose pixel at each place is `colour(x, y)`.
pub fn drawn(width: u32, height: u32, colour: impl Fn(u32, u32) -> [u8; 3]) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let image = RgbImage::from_fn(width, height, |x, y| Rgb(colour(x, y)));
    (image.write_to(&mut file, ImageFormat::Png)).expect("writing to memory");
    file.into_inner()
}

/// A wide sign of one colour, with a word of the letters of STOP on it in white.
pub fn sign(word: &str, background: [u8; 3]) -> Vec<u8> {
    let is_lit = |column: u32, row: u32| {
        let letter = word.chars().nth(column as usize / 6)?;
        let (_, rows) = LETTERS.iter().find(|&&(known, _)| known == letter)?;
        Some(rows.get(row as usize)? << (column % 6) & 0x10 != 0)
    };
    drawn(1024, 256, |x, y| {
        match is_lit(x.wrapping_sub(236) / DOT, y.wrapping_sub(44) / DOT) {
            Some(true) => [255; 3],
            _ => background,
        }
    })
}
