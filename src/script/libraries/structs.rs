//! `struct`: numbers and strings to and from the layout of a C structure.

use crate::script::lua::{Lua, Nil, Table};
use crate::script::until_zero;

const MAX_INTEGER_SIZE: usize = 32;
const MAX_ALIGNMENT: usize = 8;
/// More would not fit on the Lua stack.
const MAX_VALUES: usize = 1 << 16;

pub fn library<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let library = lua.table(0, 3);
    lua.define(library, &[("pack", pack), ("unpack", unpack), ("size", size)], Nil);
    library
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    /// `x`.
    Padding,
    /// `cN`. With size 0 it is as long as the string, or as the number before it says.
    Characters,
    /// `s`.
    Terminated,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(lua: &mut Lua<'a>) -> Self {
        let rest = until_zero(lua.text_argument(1));
        Format { rest, is_big_endian: cfg!(target_endian = "big"), alignment: 1 }
    }

    /// The next field's kind and size, and where it starts if the previous one ended at `position`.
    fn next(&mut self, lua: &mut Lua, position: usize) -> Option<(Kind, usize, usize)> {
        let option = *self.rest.split_off_first()?;
        let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        let (kind, size) = match option {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'l' | b'L' | b'T' => (integer, 8),
            b'i' | b'I' => match self.number_or(lua, 4) {
                size @ ..=MAX_INTEGER_SIZE => (integer, size),
                size => lua.fail(format!(
                    "integral size {size} is larger than limit of {MAX_INTEGER_SIZE}"
                )),
            },
            b'f' => (Kind::Float, 4),
            b'd' => (Kind::Float, 8),
            b'x' => (Kind::Padding, 1),
            b'c' => return Some((Kind::Characters, self.number_or(lua, 1), position)),
            b's' => (Kind::Terminated, 0),
            _ => {
                self.apply(lua, option);
                (Kind::Padding, 0)
            }
        };
        let alignment = size.clamp(1, self.alignment);
        Some((
            kind,
            size,
            position + ((alignment - (position & (alignment - 1))) & (alignment - 1)),
        ))
    }

    fn apply(&mut self, lua: &mut Lua, option: u8) {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number_or(lua, MAX_ALIGNMENT) {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                alignment => lua.fail(format!("alignment {alignment} is not a power of 2")),
            },
            _ => lua.bad_argument(1, format!("invalid format option '{}'", char::from(option))),
        }
    }

    fn number_or(&mut self, lua: &mut Lua, default: usize) -> usize {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.iter().take_while(|b| b.is_ascii_digit()).count());
        match String::from_utf8_lossy(digits).parse::<i32>() {
            Ok(number) => number as usize,
            Err(_) if digits.is_empty() => default,
            Err(_) => lua.fail("integral size overflow"),
        }
    }

    /// How many bits up byte `index` of a number lies, unless that is past 64.
    fn shift(&self, index: usize, size: usize) -> Option<usize> {
        Some(8 * if self.is_big_endian { size - 1 - index } else { index })
            .filter(|&shift| shift < 64)
    }
}

fn pack(lua: &mut Lua) -> usize {
    let (mut format, mut out, mut argument) = (Format::new(lua), Vec::new(), 1);
    while let Some((kind, size, start)) = format.next(lua, out.len()) {
        out.resize(start, 0);
        if kind == Kind::Padding {
            out.resize(start + size, 0);
            continue;
        }
        argument += 1;
        if argument > lua.argument_count() {
            let expected = if matches!(kind, Kind::Characters | Kind::Terminated) {
                "string"
            } else {
                "number"
            };
            lua.bad_argument(argument, format!("{expected} expected, got nil"));
        }
        if let Kind::Characters | Kind::Terminated = kind {
            let text = lua.text_argument(argument);
            let kept = if size == 0 { Some(text) } else { text.get(..size) };
            out.extend(kept.unwrap_or_else(|| lua.bad_argument(argument + 1, "string too short")));
            out.extend((kind == Kind::Terminated).then_some(0));
            lua.check_encoded_size(out.len());
            continue;
        }
        let bits = match (kind, lua.number_argument(argument)) {
            (Kind::Float, number) if size == 4 => (number as f32).to_bits().into(),
            (Kind::Float, number) => number.to_bits(),
            (_, number) if number < 0.0 => (number as i64).cast_unsigned(),
            (_, number) => number as u64,
        };
        out.extend(
            (0..size).map(|at| format.shift(at, size).map_or(0, |shift| (bits >> shift) as u8)),
        );
    }
    lua.give(&out[..])
}

enum Unpacked<'a> {
    Number(f64),
    Text(&'a [u8]),
}

/// Gives the values, then the position after them.
fn unpack(lua: &mut Lua) -> usize {
    let (mut format, data) = (Format::new(lua), lua.text_argument(2));
    let Some(mut position) = (lua.integer_argument_or(3, 1) as usize).checked_sub(1) else {
        lua.bad_argument(3, "offset must be 1 or greater");
    };
    let mut values = Vec::new();
    while let Some((kind, mut size, start)) = format.next(lua, position.min(data.len() + 1)) {
        let rest =
            data.get(start..).unwrap_or_else(|| lua.bad_argument(2, "data string too short"));
        if kind == Kind::Terminated {
            size = 1 + memchr::memchr(0, rest)
                .unwrap_or_else(|| lua.fail("unfinished string in data"));
        } else if kind == Kind::Characters && size == 0 {
            size = match values.pop() {
                Some(Unpacked::Number(len)) => len as i64 as usize,
                _ => lua.fail("format 'c0' needs a previous size"),
            };
        }
        let field =
            rest.get(..size).unwrap_or_else(|| lua.bad_argument(2, "data string too short"));
        if values.len() == MAX_VALUES {
            lua.fail("stack overflow (too many results)");
        }
        position = start + size;
        let bits = || -> u64 {
            let shifted =
                |(at, &byte)| format.shift(at, size).map(|shift| u64::from(byte) << shift);
            field.iter().enumerate().filter_map(shifted).sum()
        };
        values.push(match kind {
            Kind::Padding => continue,
            Kind::Characters => Unpacked::Text(field),
            Kind::Terminated => Unpacked::Text(&field[..size - 1]),
            Kind::Float if size == 4 => Unpacked::Number(f32::from_bits(bits() as u32).into()),
            Kind::Float => Unpacked::Number(f64::from_bits(bits())),
            Kind::Unsigned => Unpacked::Number(bits() as f64),
            Kind::Signed => {
                let unused = 64 - 8 * size.clamp(1, 8);
                Unpacked::Number(((bits() << unused).cast_signed() >> unused) as f64)
            }
        });
    }
    for value in &values {
        match *value {
            Unpacked::Number(number) => lua.push(number),
            Unpacked::Text(text) => lua.push(text),
        };
    }
    values.len() + lua.give(position + 1)
}

fn size(lua: &mut Lua) -> usize {
    let (mut format, mut position) = (Format::new(lua), 0);
    while let Some(field) = format.next(lua, position) {
        position = match field {
            (Kind::Terminated, ..) => lua.bad_argument(1, "option 's' has no fixed size"),
            (Kind::Characters, 0, _) => lua.bad_argument(1, "option 'c0' has no fixed size"),
            (_, size, start) => start + size,
        };
    }
    lua.give(position)
}
