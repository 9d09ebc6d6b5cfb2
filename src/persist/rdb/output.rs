//! Writes RDB lengths and strings.

use super::lzf::Compressor;
use super::writer::Drain;
use crate::collections::listpack::Element;

/// Redis leaves strings of this size or less uncompressed.
const TOO_SHORT_TO_COMPRESS: usize = 20;

/// How much is gathered before it goes to a file. It should stay in the processor's cache.
const DRAIN_AT: usize = 256 << 10;

pub struct Output {
    pub bytes: Vec<u8>,
    /// Takes the bytes as they pile up, so that a large value is never held whole.
    pub drain: Option<Drain>,
    compressor: Option<Compressor>,
    compressed: Vec<u8>,
}

impl Output {
    pub fn new(compress: bool) -> Self {
        let compressor = compress.then(Compressor::default);
        Self { bytes: Vec::with_capacity(128), drain: None, compressor, compressed: Vec::new() }
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        if self.bytes.len() + bytes.len() < DRAIN_AT {
            self.bytes.extend_from_slice(bytes);
        } else {
            self.overflow(bytes);
        }
    }

    #[cold]
    fn overflow(&mut self, bytes: &[u8]) {
        let Some(drain) = &mut self.drain else { return self.bytes.extend_from_slice(bytes) };
        drain.write(&self.bytes);
        self.bytes.clear();
        if bytes.len() < DRAIN_AT {
            self.bytes.extend_from_slice(bytes)
        } else {
            drain.write(bytes)
        }
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    /// Unix milliseconds.
    #[inline]
    pub fn time(&mut self, time: i64) {
        self.raw(&time.to_le_bytes());
    }

    #[inline]
    pub fn number(&mut self, number: u64) {
        match number {
            0..0x40 => self.byte(number as u8),
            0x40..0x4000 => self.raw(&(number as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xffff_ffff => self.raw(&(number | 0x80 << 32).to_be_bytes()[3..]),
            _ => {
                self.byte(0x81);
                self.raw(&number.to_be_bytes());
            }
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    #[inline]
    pub fn string(&mut self, string: &[u8]) {
        // Only numbers of 32 bits have a short form.
        self.element(if string.len() <= 11 {
            Element::new(string)
        } else {
            Element::Bytes(string)
        });
    }

    #[inline]
    pub fn element(&mut self, element: Element) {
        match element {
            Element::Int(number) => self.integer(number),
            Element::Bytes(string) if string.len() > TOO_SHORT_TO_COMPRESS => self.long(string),
            Element::Bytes(string) => self.verbatim(string),
        }
    }

    fn integer(&mut self, number: i64) {
        let [a, b, c, d, ..] = number.to_le_bytes();
        match number {
            -0x80..0x80 => self.raw(&[0xc0, a]),
            -0x8000..0x8000 => self.raw(&[0xc1, a, b]),
            -0x8000_0000..0x8000_0000 => self.raw(&[0xc2, a, b, c, d]),
            _ => self.verbatim(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline]
    fn verbatim(&mut self, string: &[u8]) {
        self.count(string.len());
        self.raw(string);
    }

    fn long(&mut self, string: &[u8]) {
        let compressor = self.compressor.as_mut();
        if !compressor
            .is_some_and(|lzf| lzf.compress(string, string.len() - 4, &mut self.compressed))
        {
            return self.verbatim(string);
        }
        self.byte(0xc3);
        self.count(self.compressed.len());
        self.count(string.len());
        let compressed = std::mem::take(&mut self.compressed);
        self.raw(&compressed);
        self.compressed = compressed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::persist::rdb::{CRC, input::Input};

    #[test]
    fn numbers_and_strings_come_back_at_every_width() {
        let numbers = [0, 63, 64, 16_383, 16_384, u32::MAX.into(), 1 << 32, u64::MAX];
        let mut strings: Vec<Vec<u8>> =
            ["", "-128", "128", "-32769", "2147483648", "007", "-0"].map(Vec::from).into();
        let mut random = fastrand::Rng::with_seed(1);
        strings.extend([vec![b'x'; 700_000], (0..700_000).map(|_| random.u8(..)).collect()]);

        let mut output = Output::new(true);
        numbers.iter().for_each(|&number| output.number(number));
        strings.iter().for_each(|string| output.string(string));
        assert!(output.bytes.len() < 720_000);

        let source = &output.bytes[..];
        let mut input = Input::new(&source, output.bytes.len() as u64);
        numbers.iter().for_each(|&number| assert_eq!(input.number().unwrap(), number));
        strings.iter().for_each(|string| assert_eq!(&input.owned_string().unwrap(), string));
        assert_eq!(input.checksum(), crc_fast::checksum(CRC, &output.bytes));
        assert!(input.byte().is_err());
    }

    #[test]
    fn a_declared_length_allocates_nothing() {
        let huge = b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff";
        for bytes in [[&huge[..], b"ab"].concat(), [b"\xc3\x02", &huge[..], b"\x00a"].concat()] {
            assert!(Input::new(&&bytes[..], bytes.len() as u64).owned_string().is_err());
        }
    }
}
