//! Strings as arrays of bits, the highest bit of the first byte first.

mod bitfield;
mod bitop;

use super::prelude::*;
use crate::types::Str;

pub const FAMILY: Family = Family {
    group: "bitmap",
    categories: category::BITMAP,
    commands: &[
        Command::read("getbit", 3, getbit)
            .flags(FAST)
            .key(RO | ACCESS)
            .doc("key offset", "Read one bit."),
        Command::write("setbit", 4, setbit)
            .flags(DENY_OOM | BRIEF)
            .key(RW | ACCESS | UPDATE)
            .doc("key offset value", "Set one bit, and return what it was."),
        Command::read("bitcount", -2, bitcount)
            .key(RO | ACCESS)
            .doc("key [start end [BYTE|BIT]]", "Count the bits that are set."),
        Command::read("bitpos", -3, bitpos)
            .key(RO | ACCESS)
            .doc("key bit [start [end [BYTE|BIT]]]", "Find the first bit that is set, or clear."),
        Command::write("bitop", -4, bitop::bitop)
            .flags(DENY_OOM)
            .keys(KeySpec::at(2, OW | UPDATE))
            .keys(KeySpec::all_from(3, RO | ACCESS))
            .doc(
                "<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destination key...",
                "Combine strings bit by bit.",
            ),
        Command::write("bitfield", -2, bitfield::bitfield)
            .flags(DENY_OOM)
            .key(RW | ACCESS | UPDATE | VARIABLE_FLAGS)
            .key_finder(bitfield::find_key)
            .doc(
                "key [GET type offset|[OVERFLOW <WRAP|SAT|FAIL>] <SET type \
                 offset value|INCRBY type offset increment>]...",
                "Read and write integers of any width at any bit.",
            ),
        Command::read("bitfield_ro", -2, bitfield::bitfield)
            .flags(FAST)
            .key(RO | ACCESS)
            .doc("key [GET type offset]...", "Read integers of any width at any bit."),
    ],
};

const SETBIT: Event = Event::string("setbit");

/// A bit offset, counted in units of `width` bits.
fn bit_offset(text: &[u8], width: i64, max_bytes: usize) -> Outcome<usize> {
    let offset = larder_resp::parse_int(text)
        .and_then(|index| usize::try_from(index.checked_mul(width)?).ok());
    offset
        .filter(|offset| offset / 8 < max_bytes)
        .ok_or(error("ERR bit offset is not an integer or out of range"))
}

fn is_set(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte & (0x80 >> (offset % 8)) != 0)
}

fn getbit(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, offset) = (args.key()?, bit_offset(args.bytes()?, 1, cx.config.proto_max_bulk_len)?);
    cx.reply.flag(is_set(cx.db.get_string(key)?.unwrap_or_default(), offset));
    Ok(())
}

fn setbit(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, offset) = (args.key()?, bit_offset(args.bytes()?, 1, cx.config.proto_max_bulk_len)?);
    let sets = args.int_in_or(0..=1, error("ERR bit is not an integer or out of range"))? == 1;
    let mut string = cx.db.get_or_create::<Str>(key)?;
    let was_set = is_set(&string, offset);
    if was_set != sets || offset / 8 >= string.len() {
        string.modify(SETBIT).padded_to(offset / 8 + 1)[offset / 8] ^=
            u8::from(was_set != sets) << (7 - offset % 8);
    }
    cx.reply.flag(was_set);
    Ok(())
}

/// How many bits the optional last word makes each index count for.
fn index_width(args: &mut Args) -> Outcome<i64> {
    if args.is_done() { Ok(8) } else { args.choice(&[("BYTE", 8), ("BIT", 1)]) }
}

/// A range of bits, as the bytes that it touches and the bits to leave out at either end.
struct Window<'a> {
    bytes: &'a [u8],
    first_byte: usize,
    head_mask: u8,
    tail_mask: u8,
}

impl<'a> Window<'a> {
    /// `None` if the range is empty. Negative indexes count from the end.
    fn new(string: &'a [u8], start: i64, end: i64, width: i64) -> Option<Self> {
        let len = string.len() as i64 * 8 / width;
        let [start, end] =
            [start, end].map(|index| if index < 0 { (len + index).max(0) } else { index });
        let end = Some(end.min(len - 1)).filter(|&end| start <= end)?;
        let (first, last) = ((start * width) as usize, ((end + 1) * width - 1) as usize);
        Some(Self {
            bytes: &string[first / 8..=last / 8],
            first_byte: first / 8,
            head_mask: 0xff >> (first % 8),
            tail_mask: 0xff << (7 - last % 8),
        })
    }

    fn mask(&self, index: usize) -> u8 {
        (if index == 0 { self.head_mask } else { 0xff })
            & if index == self.bytes.len() - 1 { self.tail_mask } else { 0xff }
    }

    fn count_ones(&self) -> usize {
        let outside = (self.bytes[0] & !self.head_mask).count_ones()
            + (self.bytes[self.bytes.len() - 1] & !self.tail_mask).count_ones();
        simd_popcnt::popcnt(self.bytes) as usize - outside as usize
    }

    fn find(&self, bit: bool) -> Option<usize> {
        let skipped = if bit { 0 } else { 0xff };
        let in_byte = |index: usize| {
            let matches = (self.bytes[index] ^ skipped) & self.mask(index);
            (matches != 0).then(|| (self.first_byte + index) * 8 + matches.leading_zeros() as usize)
        };
        in_byte(0).or_else(|| {
            let plain_blocks = self.bytes[1..]
                .as_chunks::<64>()
                .0
                .iter()
                .take_while(|&&block| block == [skipped; 64])
                .count();
            (1 + plain_blocks * 64..self.bytes.len()).find_map(in_byte)
        })
    }
}

fn bitcount(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    let (start, end, width) = match args.remaining() {
        0 => (0, -1, 8),
        2 | 3 => (args.int()?, args.int()?, index_width(args)?),
        _ => return Err(SYNTAX),
    };
    let window = Window::new(cx.db.get_string(key)?.unwrap_or_default(), start, end, width)
        .filter(|_| !(end < start && start < 0));
    cx.reply.count(window.map_or(0, |window| window.count_ones()));
    Ok(())
}

fn bitpos(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    let bit = Some(args.int()?)
        .filter(|bit| matches!(bit, 0 | 1))
        .ok_or(error("ERR The bit argument must be 1 or 0."))?
        == 1;
    if args.remaining() > 3 {
        return Err(SYNTAX);
    }
    let start = if args.is_done() { 0 } else { args.int()? };
    let (end, width) = (args.optional(), index_width(args)?);
    let end = end.map(|end| larder_resp::parse_int(end).ok_or(NOT_INTEGER)).transpose()?;
    let position = match cx.db.get_string(key)? {
        None => (!bit).then_some(0),
        // With no end given, the string counts as followed by zeros.
        Some(string) => Window::new(string, start, end.unwrap_or(-1), width).and_then(|window| {
            window.find(bit).or((!bit && end.is_none()).then_some(string.len() * 8))
        }),
    };
    cx.reply.int(position.map_or(-1, |position| position as i64));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn ranges_count_in_bytes_or_bits() {
        transcript(
            r#"
            SETBIT b 4294967296 1     => (error) ERR bit offset is not an integer or out of range
            SETBIT b 9 1              => 0
            SETBIT b 1000 1           => 0
            GETBIT b 9                => 1
            BITCOUNT b                => 2
            BITCOUNT b 10 -1 BIT      => 1
            BITPOS b 1 2              => 1000
            BITPOS b 1 10 999 BIT     => -1
            SET ones "\xff\xff"       => OK
            BITPOS ones 0             => 16
            BITPOS ones 0 0 -1        => -1
            "#,
        );
    }
}
