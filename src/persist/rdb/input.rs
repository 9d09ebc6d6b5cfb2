//! Reads RDB lengths and strings. Memory follows the bytes that are there, never a declared length.

use crc_fast::Digest;

use super::{CRC, Fault, lzf};
use crate::persist::disk::Readable;

const WINDOW: usize = 256 << 10;

pub struct Input<'a> {
    source: &'a dyn Readable,
    size: u64,
    window: Vec<u8>,
    /// The offset of the window's first byte, up to which `crc` has been fed.
    origin: u64,
    at: usize,
    crc: Digest,
}

/// A length, or the code of a string that is not stored as it is.
enum Prefix {
    Length(u64),
    Special(u8),
}

impl<'a> Input<'a> {
    /// Reads `source`, which has `size` bytes, from its start.
    pub fn new(source: &'a dyn Readable, size: u64) -> Self {
        Self { source, size, window: Vec::new(), origin: 0, at: 0, crc: Digest::new(CRC) }
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.origin + self.at as u64
    }

    #[inline]
    pub fn remaining(&self) -> u64 {
        self.size - self.offset()
    }

    /// The checksum of everything read so far.
    pub fn checksum(&self) -> u64 {
        let mut crc = self.crc;
        crc.update(&self.window[..self.at]);
        crc.finalize()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&[u8], Fault> {
        if self.window.len() - self.at < length {
            self.slide(length)?;
        }
        self.at += length;
        Ok(&self.window[self.at - length..self.at])
    }

    #[cold]
    fn slide(&mut self, length: usize) -> Result<(), Fault> {
        if length as u64 > self.remaining() {
            return Err(Fault::Damaged("the data ends too soon"));
        }
        self.crc.update(&self.window[..self.at]);
        self.window.drain(..self.at);
        (self.origin, self.at) = (self.offset(), 0);
        let kept = self.window.len();
        self.window.resize(self.remaining().min(length.max(WINDOW) as u64) as usize, 0);
        self.source.read_at(self.origin + kept as u64, &mut self.window[kept..]).map_err(Fault::Io)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        Ok(self.take(N)?.as_chunks().0[0])
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Fault> {
        Ok(self.take(1)?[0])
    }

    /// Unix milliseconds.
    pub fn time(&mut self) -> Result<i64, Fault> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    fn prefix(&mut self) -> Result<Prefix, Fault> {
        Ok(Prefix::Length(match self.byte()? {
            first @ 0x00..=0x3f => first.into(),
            first @ 0x40..=0x7f => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            0x80 => u32::from_be_bytes(self.array()?).into(),
            0x81 => u64::from_be_bytes(self.array()?),
            first @ 0xc0.. => return Ok(Prefix::Special(first & 0x3f)),
            _ => return Err(Fault::Damaged("a length has an unknown encoding")),
        }))
    }

    #[inline]
    pub fn number(&mut self) -> Result<u64, Fault> {
        match self.prefix()? {
            Prefix::Length(number) => Ok(number),
            Prefix::Special(_) => Err(Fault::Damaged("a string stands where a length should")),
        }
    }

    /// A count of things that each take at least one byte.
    #[inline]
    pub fn count(&mut self) -> Result<usize, Fault> {
        let count = self.number()?;
        if count > self.remaining() {
            return Err(Fault::Damaged("a count is larger than the data that follows"));
        }
        Ok(count as usize)
    }

    /// A string, borrowed from the input if it is stored as it is, and from `scratch` otherwise.
    #[inline]
    pub fn string<'s>(&'s mut self, scratch: &'s mut Vec<u8>) -> Result<&'s [u8], Fault> {
        match self.prefix()? {
            Prefix::Length(length) => self.take(length as usize),
            Prefix::Special(code) => {
                scratch.clear();
                self.append_special(code, scratch)?;
                Ok(scratch)
            }
        }
    }

    #[inline]
    pub fn append_string(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self.prefix()? {
            Prefix::Length(length) if length <= WINDOW as u64 => {
                out.extend_from_slice(self.take(length as usize)?);
            }
            Prefix::Length(mut left) => {
                out.reserve_exact(left.min(self.remaining()) as usize);
                while left > 0 {
                    let step = left.min(WINDOW as u64);
                    out.extend_from_slice(self.take(step as usize)?);
                    left -= step;
                }
            }
            Prefix::Special(code) => self.append_special(code, out)?,
        }
        Ok(())
    }

    pub fn owned_string(&mut self) -> Result<Vec<u8>, Fault> {
        let mut string = Vec::new();
        self.append_string(&mut string)?;
        Ok(string)
    }

    fn append_special(&mut self, code: u8, out: &mut Vec<u8>) -> Result<(), Fault> {
        let number = match code {
            0 => i8::from_le_bytes(self.array()?).into(),
            1 => i16::from_le_bytes(self.array()?).into(),
            2 => i32::from_le_bytes(self.array()?),
            3 => {
                let (packed, length) = (self.number()?, self.number()?);
                return lzf::decompress(self.take(packed as usize)?, length as usize, out)
                    .ok_or(Fault::Damaged("a compressed string is invalid"));
            }
            _ => return Err(Fault::Damaged("a string has an unknown encoding")),
        };
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        Ok(())
    }
}
