//! From a picture's file to the pixels that an encoder is given.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, Rgb, RgbImage,
    imageops,
};

use crate::{Error, Result};

const MAX_PIXELS: u64 = 64_000_000;
/// No encoder sees more, and they keep several copies.
const LONGEST_SIDE: u32 = 4096;
/// Encoders scale a narrower picture to no pixels at all, so it gets a white margin.
const MAX_ASPECT: u32 = 32;

/// Reads only the header.
pub(super) fn size(file: &[u8]) -> Result<(u32, u32)> {
    let (decoder, orientation) = open(file)?;
    let (width, height) = decoder.dimensions();
    Ok(padded(scaled(match orientation {
        Orientation::Rotate90
        | Orientation::Rotate270
        | Orientation::Rotate90FlipH
        | Orientation::Rotate270FlipH => (height, width),
        _ => (width, height),
    })))
}

/// Red, green and blue, for each pixel of that [`size`].
pub(super) fn decode(file: &[u8]) -> Result<Vec<u8>> {
    let (decoder, orientation) = open(file)?;
    // The decoder would paint what is missing grey.
    if image::guess_format(file).ok() == Some(ImageFormat::Jpeg) && !is_whole_jpeg(file) {
        let fix = "download or save it again";
        return Err(Error::invalid(
            "a picture",
            "it cannot be read: the JPEG is cut short",
            fix,
        ));
    }
    let mut image = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
    image.apply_orientation(orientation);
    let mut image = over_white(image);
    let (width, height) = scaled(image.dimensions());
    if (width, height) != image.dimensions() {
        image = imageops::thumbnail(&image, width, height);
    }
    let (width, height) = padded((width, height));
    if (width, height) != image.dimensions() {
        let narrow = std::mem::replace(
            &mut image,
            RgbImage::from_pixel(width, height, Rgb([255; 3])),
        );
        imageops::replace(&mut image, &narrow, 0, 0);
    }
    Ok(image.into_raw())
}

fn open(file: &[u8]) -> Result<(impl ImageDecoder, Orientation)> {
    let format = image::guess_format(file).map_err(unreadable)?;
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(16 * MAX_PIXELS);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let limit = MAX_PIXELS / 1_000_000;
        let problem =
            format!("it has {width} by {height} pixels, and may have from one to {limit} million");
        return Err(Error::invalid("a picture", problem, "scale it to fit"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((decoder, orientation))
}

/// Whether its segments lead to the marker that ends an image. A thumbnail has such a marker too,
/// inside a segment, and anything may follow the last one.
fn is_whole_jpeg(mut rest: &[u8]) -> bool {
    loop {
        rest = match *rest {
            [0xFF, 0xD9, ..] => return true,
            // An escaped byte, a restart, the start of the image, or padding: none has a length.
            [0xFF, 0 | 1 | 0xD0..=0xD8 | 0xFF, ..] => &rest[1..],
            [0xFF, _, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                rest.get(2 + length..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}

fn unreadable(error: ImageError) -> Error {
    let fix = "save it again as PNG, JPEG, WebP or GIF";
    Error::invalid("a picture", format!("it cannot be read: {error}"), fix)
}

fn over_white(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image[(x, y)].0.map(u32::from);
        Rgb([red, green, blue].map(|value| 255 - ((255 - value) * alpha / 255) as u8))
    })
}

fn scaled((width, height): (u32, u32)) -> (u32, u32) {
    let longest = u64::from(width.max(height).max(LONGEST_SIDE));
    let scale = |side| (u64::from(side) * u64::from(LONGEST_SIDE)).div_ceil(longest) as u32;
    (scale(width), scale(height))
}

fn padded((width, height): (u32, u32)) -> (u32, u32) {
    let least = width.max(height).div_ceil(MAX_ASPECT);
    (width.max(least), height.max(least))
}

#[cfg(test)]
mod tests {
    use image::codecs::png::PngEncoder;
    use image::{ImageEncoder, Luma, Rgba, RgbaImage};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FORMATS: [ImageFormat; 4] = [
        ImageFormat::Png,
        ImageFormat::Jpeg,
        ImageFormat::WebP,
        ImageFormat::Gif,
    ];

    fn file(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
        let mut file = Cursor::new(Vec::new());
        image.into().write_to(&mut file, format).unwrap();
        file.into_inner()
    }

    #[test]
    fn every_format_and_depth_gives_the_same_pixels() {
        let grey = || RgbImage::from_pixel(8, 8, Rgb([128; 3]));
        let mut files = FORMATS.map(|format| file(grey(), format)).to_vec();
        let others = [
            DynamicImage::from(grey()).into_rgb16().into(),
            image::GrayImage::from_pixel(8, 8, Luma([128])).into(),
            DynamicImage::from(RgbaImage::from_pixel(8, 8, Rgba([0, 0, 0, 127]))),
        ];
        files.extend(others.map(|image| file(image, ImageFormat::Png)));
        for file in files {
            assert_eq!(decode(&file).unwrap(), grey().into_raw());
        }
    }

    #[test]
    fn exif_data_turns_a_picture_upright() {
        let mut file = Vec::new();
        let mut encoder = PngEncoder::new(&mut file);
        let turn_clockwise = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
        encoder.set_exif_metadata(turn_clockwise.to_vec()).unwrap();
        (encoder.write_image(&[1, 2, 3, 4, 5, 6], 3, 2, image::ExtendedColorType::L8)).unwrap();
        assert_eq!(size(&file).unwrap(), (2, 3));
        assert_eq!(
            decode(&file).unwrap(),
            [4, 1, 5, 2, 6, 3].map(|grey| [grey; 3]).concat()
        );
    }

    #[test]
    fn a_long_strip_is_scaled_and_padded_to_the_size_that_its_header_promised() {
        let file = file(RgbImage::new(9000, 2), ImageFormat::Png);
        assert_eq!(size(&file).unwrap(), (4096, 128));
        assert_eq!(decode(&file).unwrap().len(), 3 * 4096 * 128);
    }

    #[test]
    fn a_file_that_is_cut_short_is_refused_in_every_format() {
        let noise = |x: u32, y: u32| Rgb([(x * y * 37) as u8, (x * 91 + y) as u8, (y * y) as u8]);
        for format in FORMATS {
            let file = file(RgbImage::from_fn(96, 96, noise), format);
            for percent in [15, 50, 95] {
                let cut = &file[..file.len() * percent / 100];
                assert!(decode(cut).is_err(), "{percent}% of a {format:?}");
            }
        }
    }

    #[test]
    fn a_jpeg_ends_after_its_thumbnail_and_before_any_trailer() {
        let plain = file(RgbImage::new(64, 64), ImageFormat::Jpeg);
        let segment = b"\xFF\xE1\0\x06\xFF\xD8\xFF\xD9";
        let file = [&plain[..2], segment, &plain[2..]].concat();
        assert!(decode(&file[..file.len() - 20]).is_err());
        let with_video = [&file[..], b"\0\0\0\x18ftypmp42"].concat();
        assert_eq!(decode(&with_video).unwrap(), decode(&plain).unwrap());
    }

    #[test]
    fn a_huge_picture_is_refused_by_its_header() {
        let mut file = file(RgbImage::new(1, 1), ImageFormat::Gif);
        file[6..10].fill(0x30);
        assert!(
            size(&file)
                .unwrap_err()
                .message()
                .contains("12336 by 12336")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_file_is_refused_or_has_its_size(format in 0..4usize, place: prop::sample::Index, byte: u8) {
            let mut file = file(RgbImage::from_fn(9, 7, |x, y| Rgb([x as u8, y as u8, 9])), FORMATS[format]);
            *place.get_mut(&mut file) = byte;
            if let Some((width, height)) = size(&file).ok().filter(|&(width, height)| width * height < 10_000)
                && let Ok(pixels) = decode(&file)
            {
                prop_assert_eq!(pixels.len() as u32, 3 * width * height);
            }
        }
    }
}
