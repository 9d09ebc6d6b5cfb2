//! The ID of a stream entry.

use std::fmt;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    pub fn next(self) -> Option<Self> {
        self.to_bits().checked_add(1).map(Self::from_bits)
    }

    pub fn previous(self) -> Option<Self> {
        self.to_bits().checked_sub(1).map(Self::from_bits)
    }

    pub fn to_bits(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }

    pub fn from_bits(bits: u128) -> Self {
        Self { ms: (bits >> 64) as u64, seq: bits as u64 }
    }

    /// Spells the ID without allocating.
    #[inline]
    pub fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let (mut text, mut digits) = ([b'-'; 41], itoa::Buffer::new());
        let ms = digits.format(self.ms).as_bytes();
        let seq_at = ms.len() + 1;
        text[..ms.len()].copy_from_slice(ms);
        let seq = digits.format(self.seq).as_bytes();
        text[seq_at..seq_at + seq.len()].copy_from_slice(seq);
        read(&text[..seq_at + seq.len()])
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{}", self.ms, self.seq)
    }
}
