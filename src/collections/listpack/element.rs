//! One listpack entry: a head that gives the kind and size, the bytes if it is a string, then a
//! trailer that repeats the size so that the entry can be found from its end.

use std::cmp::Ordering;

use larder_resp::parse_int;

/// A string as collections store it: as a number if it spells one canonically.
///
/// [`Element::new`] never puts such a spelling in `Bytes`, so equal strings are equal elements.
/// The derived order is arbitrary; [`cmp_text`](Self::cmp_text) gives that of the strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Element<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        match bytes {
            [b'0'..=b'9' | b'-', ..] => parse_int(bytes).map_or(Self::Bytes(bytes), Self::Int),
            _ => Self::Bytes(bytes),
        }
    }

    #[inline]
    pub fn to_int(self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(number),
            Self::Bytes(_) => None,
        }
    }

    /// The string that the element stands for; a number is spelled into `digits`.
    #[inline]
    pub fn text<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Int(number) => digits.format(number).as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    #[inline]
    pub fn with_text<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        read(self.text(&mut itoa::Buffer::new()))
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.with_text(<[u8]>::to_vec)
    }

    #[inline]
    pub fn text_len(self) -> usize {
        self.with_text(<[u8]>::len)
    }

    /// Compares as strings, so 10 sorts before 9.
    #[inline]
    pub fn cmp_text(self, other: Element) -> Ordering {
        self.with_text(|text| other.with_text(|other| text.cmp(other)))
    }

    /// Reads the entry that starts `bytes`, and gives the size of its head and string.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> (Self, usize) {
        let first = bytes[0];
        let string = |head: usize, len: usize| (Self::Bytes(&bytes[head..head + len]), head + len);
        match first {
            0x80..=0xbf => string(1, usize::from(first & 0x3f)),
            0x00..=0x7f => (Self::Int(first.into()), 1),
            0xc0..=0xdf => (Self::Int((i16::from_be_bytes([first, bytes[1]]) << 3 >> 3).into()), 2),
            0xe0..=0xef => string(2, usize::from(first & 0xf) << 8 | usize::from(bytes[1])),
            0xf0 => string(5, signed::<4>(bytes) as u32 as usize),
            0xf1 => (Self::Int(signed::<2>(bytes)), 3),
            0xf2 => (Self::Int(signed::<3>(bytes)), 4),
            0xf3 => (Self::Int(signed::<4>(bytes)), 5),
            _ => (Self::Int(signed::<8>(bytes)), 9),
        }
    }

    #[inline(always)]
    pub fn encode(self) -> Encoded<'a> {
        let (head, head_len, string): (u128, usize, &[u8]) = match self {
            Self::Bytes(bytes) => match bytes.len() as u128 {
                len @ 0..64 => (0x80 | len, 1, bytes),
                len @ 64..4096 => (0xe0 | len >> 8 | (len & 0xff) << 8, 2, bytes),
                len => (0xf0 | len << 8, 5, bytes),
            },
            Self::Int(number) => {
                let bits = u128::from(number as u64);
                match number {
                    0..128 => (bits, 1, &[]),
                    -4096..4096 => (0xc0 | bits >> 8 & 0x1f | (bits & 0xff) << 8, 2, &[]),
                    -0x8000..0x8000 => (0xf1 | bits << 8, 3, &[]),
                    -0x80_0000..0x80_0000 => (0xf2 | bits << 8, 4, &[]),
                    -0x8000_0000..0x8000_0000 => (0xf3 | bits << 8, 5, &[]),
                    _ => (0xf4 | bits << 8, 9, &[]),
                }
            }
        };
        Encoded { head: head.to_le_bytes(), head_len, string }
    }
}

/// The little-endian integer in the `WIDTH` bytes after an entry's first.
#[inline(always)]
fn signed<const WIDTH: usize>(entry: &[u8]) -> i64 {
    let mut bytes = [0; 8];
    bytes[8 - WIDTH..].copy_from_slice(&entry[1..=WIDTH]);
    i64::from_le_bytes(bytes) >> (64 - 8 * WIDTH)
}

/// An element ready to be written, or compared with written ones.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    head: [u8; 16],
    head_len: usize,
    string: &'a [u8],
}

impl Encoded<'_> {
    /// The size without the trailer, which containers that only read forwards leave out.
    #[inline(always)]
    pub fn body_size(&self) -> usize {
        self.head_len + self.string.len()
    }

    #[inline(always)]
    pub fn entry_size(&self) -> usize {
        self.body_size() + trailer_size(self.body_size())
    }

    /// Writes the head and string at the start of `out`.
    #[inline(always)]
    pub fn write_body(&self, out: &mut [u8]) {
        if self.head_len == 1 {
            out[0] = self.head[0];
        } else {
            out[..self.head_len].copy_from_slice(&self.head[..self.head_len]);
        }
        out[self.head_len..self.body_size()].copy_from_slice(self.string);
    }

    /// Writes the whole entry at the start of `out`.
    #[inline(always)]
    pub fn write_entry(&self, out: &mut [u8]) {
        self.write_body(out);
        let size = self.body_size();
        if size < 128 {
            out[size] = size as u8;
        } else {
            out[size..].iter_mut().zip(trailer(size)).for_each(|(slot, byte)| *slot = byte);
        }
    }

    /// Whether `bytes` starts with this element.
    #[inline(always)]
    pub fn starts(&self, bytes: &[u8]) -> bool {
        if bytes[0] != self.head[0] {
            return false;
        }
        let Some(body) = bytes.get(..self.body_size()) else { return false };
        let (head, string) = body.split_at(self.head_len);
        // Names in one collection tend to share their start and differ at their end.
        string.last() == self.string.last()
            && head.iter().zip(&self.head).skip(1).all(|(left, right)| left == right)
            && string == self.string
    }

    #[inline(always)]
    pub(super) fn first_byte(&self) -> u8 {
        self.head[0]
    }
}

#[inline(always)]
pub(super) fn trailer_size(body_size: usize) -> usize {
    match body_size {
        0..=127 => 1,
        128..=16_383 => 2,
        16_384..=2_097_151 => 3,
        2_097_152..=268_435_455 => 4,
        _ => 5,
    }
}

/// Seven bits a byte, most significant first; all bytes but the first have their top bit set.
fn trailer(body_size: usize) -> impl Iterator<Item = u8> {
    let len = trailer_size(body_size);
    (0..len).map(move |index| {
        (body_size >> (7 * (len - 1 - index))) as u8 & 0x7f | u8::from(index > 0) << 7
    })
}

/// The size of the entry that starts `bytes`.
#[inline(always)]
pub fn entry_size(bytes: &[u8]) -> usize {
    match bytes[0] {
        first @ 0x80..=0xbf => usize::from(first) - 0x80 + 2,
        0x00..=0x7f => 2,
        _ => {
            let size = Element::decode(bytes).1;
            size + trailer_size(size)
        }
    }
}

/// The size of the entry that ends `bytes`.
#[inline(always)]
pub fn last_entry_size(bytes: &[u8]) -> usize {
    let (mut size, mut len) = (0, 0);
    loop {
        let byte = bytes[bytes.len() - 1 - len];
        size |= usize::from(byte & 0x7f) << (7 * len);
        len += 1;
        if byte < 0x80 {
            return size + len;
        }
    }
}

/// Reads an entry from untrusted bytes, and gives its size with the trailer.
pub(super) fn decode_checked(bytes: &[u8]) -> Option<(Element<'_>, usize)> {
    let first = *bytes.first()?;
    let size = match first {
        0x00..=0x7f => 1,
        0x80..=0xbf => 1 + usize::from(first & 0x3f),
        0xc0..=0xdf => 2,
        0xe0..=0xef => 2 + (usize::from(first & 0xf) << 8 | usize::from(*bytes.get(1)?)),
        0xf0 => (signed::<4>(bytes.get(..5)?) as u32 as usize).checked_add(5)?,
        0xf1..=0xf3 => usize::from(first - 0xf1) + 3,
        0xf4 => 9,
        _ => return None,
    };
    let (body, mut rest) = bytes.split_at_checked(size)?;
    let mut written = trailer(size);
    // Older servers pad the trailer with a zero group when the size is all ones.
    if size > 127 && trailer_size(size + 1) > trailer_size(size) && rest.first() == Some(&0) {
        written.next();
        rest = rest.strip_prefix(&[0, 0xff])?;
    }
    for byte in written {
        rest = rest.strip_prefix(&[byte])?;
    }
    Some((Element::decode(body).0, bytes.len() - rest.len()))
}
