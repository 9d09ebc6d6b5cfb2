//! Ziplists, which Redis 6.2 saves where later versions save listpacks.

use crate::collections::listpack::{Element, Listpack};

const END_MARK: u8 = 0xff;

/// Checks untrusted bytes, and gives the same elements as a listpack.
pub fn to_listpack(ziplist: &[u8]) -> Option<Listpack> {
    let mut rest = ziplist.strip_suffix(&[END_MARK])?;
    let size = u32::from_le_bytes(take(&mut rest)?) as usize;
    let last_at = u32::from_le_bytes(take(&mut rest)?) as usize;
    let declared = u16::from_le_bytes(take(&mut rest)?);
    let (mut listpack, mut count, mut previous_size) = (Listpack::default(), 0, 0);
    while !rest.is_empty() {
        let before = rest.len();
        let link = match take(&mut rest)? {
            [END_MARK] => return None,
            [0xfe] => u32::from_le_bytes(take(&mut rest)?) as usize,
            [size] => size.into(),
        };
        if link != previous_size || listpack.end() > Listpack::SAFE_SIZE {
            return None;
        }
        listpack.push(element(&mut rest)?);
        (count, previous_size) = (count + 1, before - rest.len());
    }
    let is_counted = declared == u16::MAX || usize::from(declared) == count;
    (size == ziplist.len() && last_at + previous_size + 1 == size && is_counted).then_some(listpack)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.first_chunk().copied()
}

fn element<'a>(bytes: &mut &'a [u8]) -> Option<Element<'a>> {
    let [first] = take(bytes)?;
    let length = match first {
        0x00..=0x3f => first.into(),
        0x40..=0x7f => usize::from(first & 0x3f) << 8 | usize::from(take::<1>(bytes)?[0]),
        0x80..=0xbf => u32::from_be_bytes(take(bytes)?) as usize,
        _ => return integer(first, bytes).map(Element::Int),
    };
    bytes.split_off(..length).map(Element::new)
}

fn integer(first: u8, bytes: &mut &[u8]) -> Option<i64> {
    Some(match first {
        0xc0 => i16::from_le_bytes(take(bytes)?).into(),
        0xd0 => i32::from_le_bytes(take(bytes)?).into(),
        0xe0 => i64::from_le_bytes(take(bytes)?),
        0xf0 => take(bytes).map(|[a, b, c]| i32::from_le_bytes([0, a, b, c]) >> 8)?.into(),
        0xf1..=0xfd => (first - 0xf1).into(),
        0xfe => i8::from_le_bytes(take(bytes)?).into(),
        _ => return None,
    })
}
