//! The layers of compression around a file, which its first bytes tell.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::Opened;
use super::file::{Stream, own_error};
use crate::budget::saturated;

/// What a decompressor holds besides its window.
pub const DECODER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Codec {
    pub fn of(opened: &Opened) -> Option<Codec> {
        match opened.sample[..] {
            [0x1F, 0x8B, 0x08, ..0x20, ..] if !is_one_bson_document(opened) => Some(Codec::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Codec::Zstd),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            // A block follows, or the end.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, ..] => Some(Codec::Bzip2),
            _ => None,
        }
    }

    pub fn decompress(self, opened: Opened) -> io::Result<Opened> {
        match self {
            Codec::Gzip => through(opened, "gzip", 0, |stream| Ok(MultiGzDecoder::new(stream))),
            Codec::Zstd => {
                let window = zstd_window(&opened.sample);
                through(opened, "zstd", window, zstd::Decoder::new)
            }
            #[cfg(feature = "packs")]
            Codec::Xz => xz(opened),
            #[cfg(feature = "packs")]
            Codec::Bzip2 => {
                const BLOCK_BYTES: usize = 4 << 20;
                let decoder = |stream| Ok(bzip2::read::MultiBzDecoder::new(stream));
                through(opened, "bzip2", BLOCK_BYTES, decoder)
            }
            #[cfg(not(feature = "packs"))]
            Codec::Xz | Codec::Bzip2 => Err(super::pack::left_out()),
        }
    }
}

fn through<R: Read + Send + 'static>(
    opened: Opened,
    codec: &'static str,
    window: usize,
    decoder: impl FnOnce(Stream) -> io::Result<R>,
) -> io::Result<Opened> {
    opened.through(DECODER_BYTES.saturating_add(window), |stream| {
        decoder(stream).map(|decoder| Decompressing { codec, decoder })
    })
}

/// Whether it starts with a document of 559,903 bytes, whose length is gzip's signature.
fn is_one_bson_document(opened: &Opened) -> bool {
    opened.sample[3] == 0
        && !opened.is_whole()
        && MultiGzDecoder::new(&opened.sample[..])
            .read(&mut [0; 64])
            .is_err()
}

/// The window that the header of a zstd frame asks for, or 0 if the bytes start with none.
fn zstd_window(start: &[u8]) -> usize {
    const SINGLE_SEGMENT: u8 = 0x20;
    match *start {
        [0x28, 0xB5, 0x2F, 0xFD, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
            let base = 1u64 << (10 + (window >> 3));
            saturated(base + base / 8 * u64::from(window & 7))
        }
        _ => match zstd::zstd_safe::get_frame_content_size(start) {
            Ok(Some(content)) => saturated(content),
            _ => 0,
        },
    }
}

/// The library tells a window's size only by refusing to exceed a limit.
#[cfg(feature = "packs")]
fn xz(opened: Opened) -> io::Result<Opened> {
    use liblzma::stream::{Action, CONCATENATED, Error, Stream};

    /// That of `xz -9`, which any later block may have too.
    const USUAL_WINDOW: u64 = 64 << 20;
    let decoder =
        |window: u64| Stream::new_stream_decoder(window + DECODER_BYTES as u64, CONCATENATED);
    let is_enough = |&window: &u64| {
        let begin = |mut own: Stream| own.process(&opened.sample, &mut [0], Action::Run);
        decoder(window).and_then(begin).err() != Some(Error::MemLimit)
    };
    let window = (20..32).map(|bits| 1 << bits).find(is_enough);
    let window = window.unwrap_or(1 << 32);
    let state = decoder(window.max(USUAL_WINDOW))?;
    through(opened, "xz", saturated(window), |stream| {
        Ok(liblzma::read::XzDecoder::new_stream(stream, state))
    })
}

/// Words a decompressor's errors for the user.
pub struct Decompressing<R> {
    pub codec: &'static str,
    pub decoder: R,
}

impl<R: Read> Read for Decompressing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder
            .read(buffer)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::Interrupted => cause,
                _ if own_error(&cause).is_some() => cause,
                io::ErrorKind::UnexpectedEof => io::Error::other(format!(
                    "the file is incomplete: its {} data is cut off",
                    self.codec
                )),
                _ => io::Error::other(format!("cannot unpack its {} data: {cause}", self.codec)),
            })
    }
}
