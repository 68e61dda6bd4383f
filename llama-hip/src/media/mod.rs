//! Pictures: their files, their places among a prompt's tokens, and their encoding.

pub(crate) mod cells;
mod encoder;
mod picture;
#[cfg(feature = "pictures")]
mod pixels;

pub(crate) use self::encoder::{Encoded, Encoder, Encoding, ImageLayout};
pub use self::picture::Picture;

#[cfg(not(feature = "pictures"))]
mod pixels {
    use crate::{Error, Result};

    pub(super) fn size(_: &[u8]) -> Result<(u32, u32)> {
        Err(Error::no_pictures())
    }

    pub(super) fn decode(_: &[u8]) -> Result<Vec<u8>> {
        Err(Error::no_pictures())
    }
}
