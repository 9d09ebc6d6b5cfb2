//! `cmsgpack`: MessagePack without its binary and extension types, as in Redis.

use crate::script::lua::{Lua, Native, Nil, Table, Value, View};

/// A table nested deeper is packed as nil, which also ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;
const MAX_UNPACKED_DEPTH: usize = 1000;
const NIL: u8 = 0xc0;

pub fn library<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let functions: [(_, Native); _] = [
        ("pack", pack),
        ("unpack", |lua| unpack(lua, 0, 0)),
        ("unpack_one", |lua| {
            let offset = lua.integer_argument_or(2, 0);
            unpack(lua, 1, offset)
        }),
        ("unpack_limit", |lua| {
            let (limit, offset) = (lua.number_argument(2) as i64, lua.integer_argument_or(3, 0));
            unpack(lua, limit, offset)
        }),
    ];
    let library = lua.record("_NAME", "cmsgpack");
    lua.set(library, "_VERSION", "lua-cmsgpack 0.4.0");
    lua.define(library, &functions, Nil);
    library
}

fn pack(lua: &mut Lua) -> usize {
    if lua.argument_count() == 0 {
        lua.bad_argument(0, "MessagePack pack needs input.");
    }
    let mut out = Vec::with_capacity(256);
    lua.arguments_from(1).for_each(|value| pack_value(lua, &mut out, value, 0));
    lua.give(&out[..])
}

fn pack_value(lua: &mut Lua, out: &mut Vec<u8>, value: Value, depth: usize) {
    lua.check_encoded_size(out.len());
    match lua.view(value) {
        View::String(text) => {
            match text.len() {
                len @ ..32 => out.push(0xa0 | len as u8),
                len @ ..0x100 => put(out, 0xd9, len as u64, 1),
                len => put_length(out, 0xda, len),
            }
            out.extend_from_slice(text);
        }
        View::Number(number) => pack_number(out, number),
        View::Boolean(truth) => out.push(0xc2 + u8::from(truth)),
        View::Table(table) if depth < MAX_PACKED_DEPTH => pack_table(lua, out, table, depth + 1),
        _ => out.push(NIL),
    }
}

fn pack_table(lua: &mut Lua, out: &mut Vec<u8>, table: Table, depth: usize) {
    let (mut count, mut highest) = (0, 0.0_f64);
    lua.for_each(table, |lua, key, _| {
        count += 1;
        highest = highest.max(match lua.view(key) {
            View::Number(index) if index >= 1.0 && index.fract() == 0.0 => index,
            _ => f64::INFINITY,
        });
    });
    let is_array = highest == count as f64;
    match count {
        ..16 => out.push(if is_array { 0x90 } else { 0x80 } | count as u8),
        _ => put_length(out, if is_array { 0xdc } else { 0xde }, count),
    }
    if is_array {
        for index in 1..=count {
            lua.scope(|lua| {
                let element = lua.get(table, index);
                pack_value(lua, out, element, depth);
            });
        }
    } else {
        lua.for_each(table, |lua, key, value| {
            pack_value(lua, out, key, depth);
            pack_value(lua, out, value, depth);
        });
    }
}

fn pack_number(out: &mut Vec<u8>, number: f64) {
    let integer = number as i64;
    if integer as f64 != number || integer == i64::MAX {
        return match number as f32 {
            single if f64::from(single) == number => put(out, 0xca, single.to_bits().into(), 4),
            _ => put(out, 0xcb, number.to_bits(), 8),
        };
    }
    let (first_marker, bits) = match integer {
        -32..128 => return out.push(integer as u8),
        128.. => (0xcc, 64 - integer.leading_zeros()),
        _ => (0xd0, 65 - integer.leading_ones()),
    };
    let width = bits.div_ceil(8).next_power_of_two();
    put(out, first_marker + width.ilog2() as u8, integer as u64, width as usize);
}

/// `marker` is that of the 16-bit form, which the 32-bit form follows.
fn put_length(out: &mut Vec<u8>, marker: u8, len: usize) {
    match len {
        ..0x1_0000 => put(out, marker, len as u64, 2),
        _ => put(out, marker + 1, len as u64, 4),
    }
}

fn put(out: &mut Vec<u8>, marker: u8, bits: u64, width: usize) {
    out.push(marker);
    out.extend_from_slice(&bits.to_be_bytes()[8 - width..]);
}

/// With neither a limit nor an offset it gives every value. Otherwise it first gives the offset to
/// go on from, or -1 at the end.
fn unpack(lua: &mut Lua, limit: i64, offset: i64) -> usize {
    let packed = lua.text_argument(1);
    let len = packed.len();
    if limit < 0 || offset < 0 {
        lua.fail(format!("Invalid request to unpack with offset of {offset} and limit of {len}."));
    }
    let Some(mut rest) = packed.get(offset as usize..) else {
        lua.fail(format!("Start offset {offset} greater than input length {len}."));
    };
    let takes_all = limit == 0 && offset == 0;
    let mut values = Vec::new();
    while !rest.is_empty() && (takes_all || values.len() < limit as usize) {
        values.push(unpack_value(lua, &mut rest, 0));
    }
    if takes_all {
        return values.len();
    }
    let next_offset = if rest.is_empty() { -1.0 } else { (len - rest.len()) as f64 };
    lua.give(next_offset) + values.into_iter().map(|value| lua.give(value)).sum::<usize>()
}

fn take<'a>(lua: &mut Lua, rest: &mut &'a [u8], len: usize) -> &'a [u8] {
    rest.split_off(..len).unwrap_or_else(|| lua.fail("Missing bytes in input."))
}

/// Pushes exactly one value.
fn unpack_value<'s>(lua: &mut Lua<'s>, rest: &mut &[u8], depth: usize) -> Value<'s> {
    let marker = take(lua, rest, 1)[0];
    // The number that follows the marker, in `1 << size` bytes.
    let bits = match marker {
        0xca..=0xcb => Some(marker - 0xc8),
        0xcc..=0xd3 => Some(marker & 3),
        0xd9..=0xdb => Some(marker - 0xd9),
        0xdc..=0xdf => Some(1 + (marker & 1)),
        _ => None,
    }
    .map(|size| {
        take(lua, rest, 1 << size).iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    });
    let len = |short_mask: u8| bits.unwrap_or((marker & short_mask).into()) as usize;
    let bits = bits.unwrap_or_default();
    match marker {
        0x00..=0x7f | 0xe0..=0xff => lua.push(f64::from(marker.cast_signed())),
        NIL => lua.push(Nil),
        0xc2 | 0xc3 => lua.push(marker == 0xc3),
        0xca => lua.push(f64::from(f32::from_bits(bits as u32))),
        0xcb => lua.push(f64::from_bits(bits)),
        0xcc..=0xcf => lua.push(bits as f64),
        0xd0..=0xd3 => {
            let unused = 64 - (8 << (marker & 3));
            lua.push(((bits << unused).cast_signed() >> unused) as f64)
        }
        0xa0..=0xbf | 0xd9..=0xdb => {
            let text = take(lua, rest, len(0x1f));
            lua.push(text)
        }
        0x80..=0x9f | 0xdc..=0xdf if depth == MAX_UNPACKED_DEPTH => lua.fail("stack overflow"),
        0x80..=0x9f | 0xdc..=0xdf => {
            let is_array = matches!(marker, 0x90..=0x9f | 0xdc | 0xdd);
            // Memory follows the input, not the length that it claims.
            let room = len(0x0f).min(64);
            let table = if is_array { lua.table(room, 0) } else { lua.table(0, room) };
            for index in 1..=len(0x0f) {
                lua.scope(|lua| {
                    let key =
                        if is_array { lua.push(index) } else { unpack_value(lua, rest, depth + 1) };
                    let value = unpack_value(lua, rest, depth + 1);
                    lua.set(table, key, value);
                });
            }
            table.into()
        }
        _ => lua.fail("Bad data format in input."),
    }
}
