//! `cjson.encode`.

use std::io::Write;

use super::{ARRAY_MARK, MAX_DEPTH, Setting, check_one_argument, setting};
use crate::script::lua::{Lua, Table, Value, View};

pub fn encode(lua: &mut Lua) -> usize {
    check_one_argument(lua);
    let mut encoder = Encoder {
        out: Vec::with_capacity(256),
        max_depth: setting(lua, Setting::EncodeMaxDepth).min(MAX_DEPTH),
        precision: setting(lua, Setting::Precision) as usize,
    };
    let value = lua.argument(1);
    encoder.value(lua, value, 1);
    lua.give(&encoder.out[..])
}

struct Encoder {
    out: Vec<u8>,
    max_depth: i64,
    precision: usize,
}

fn refuse(lua: &mut Lua, type_name: &str, reason: &str) -> ! {
    lua.fail(format!("Cannot serialise {type_name}: {reason}"))
}

impl Encoder {
    fn value(&mut self, lua: &mut Lua, value: Value, depth: i64) {
        lua.check_encoded_size(self.out.len());
        match lua.view(value) {
            View::String(text) => self.string(text),
            View::Number(number) => self.number(lua, number),
            View::Boolean(true) => self.out.extend(b"true"),
            View::Boolean(false) => self.out.extend(b"false"),
            View::Nil | View::Null => self.out.extend(b"null"),
            View::Table(_) if depth > self.max_depth => {
                lua.fail(format!("Cannot serialise, excessive nesting ({depth})"))
            }
            View::Table(table) => match array_len(lua, table) {
                Some(len) => self.array(lua, table, len, depth + 1),
                None => self.object(lua, table, depth + 1),
            },
            View::Function | View::Other => refuse(lua, lua.type_name(value), "type not supported"),
        }
    }

    fn array(&mut self, lua: &mut Lua, table: Table, len: usize, depth: i64) {
        self.out.push(b'[');
        for index in 1..=len {
            self.out.extend((index > 1).then_some(b','));
            lua.scope(|lua| {
                let element = lua.get(table, index);
                self.value(lua, element, depth);
            });
        }
        self.out.push(b']');
    }

    fn object(&mut self, lua: &mut Lua, table: Table, depth: i64) {
        self.out.push(b'{');
        let start = self.out.len();
        lua.for_each(table, |lua, key, value| {
            self.out.extend((self.out.len() > start).then_some(b','));
            match lua.view(key) {
                View::String(name) => self.string(name),
                View::Number(number) => {
                    self.out.push(b'"');
                    self.number(lua, number);
                    self.out.push(b'"');
                }
                _ => refuse(lua, lua.type_name(key), "table key must be a number or string"),
            }
            self.out.push(b':');
            self.value(lua, value, depth);
        });
        self.out.push(b'}');
    }

    fn string(&mut self, mut text: &[u8]) {
        self.out.push(b'"');
        while let Some(at) =
            text.iter().position(|b| matches!(b, ..b' ' | b'"' | b'/' | b'\\' | 127))
        {
            self.out.extend_from_slice(&text[..at]);
            match text[at] {
                8 => self.out.extend(b"\\b"),
                b'\t' => self.out.extend(b"\\t"),
                b'\n' => self.out.extend(b"\\n"),
                12 => self.out.extend(b"\\f"),
                b'\r' => self.out.extend(b"\\r"),
                byte @ (b'"' | b'/' | b'\\') => self.out.extend([b'\\', byte]),
                byte => _ = write!(self.out, "\\u{byte:04x}"),
            }
            text = &text[at + 1..];
        }
        self.out.extend_from_slice(text);
        self.out.push(b'"');
    }

    fn number(&mut self, lua: &mut Lua, number: f64) {
        if number.is_finite() {
            return write_general(&mut self.out, number, self.precision);
        }
        match setting(lua, Setting::EncodeInvalidNumbers) {
            0 => refuse(lua, "number", "must not be NaN or Inf"),
            1 => self.out.extend(number.to_string().to_lowercase().bytes()),
            _ => self.out.extend(b"null"),
        }
    }
}

/// The length of a table whose keys are all positive integers. An empty one is an object.
fn array_len(lua: &mut Lua, table: Table) -> Option<usize> {
    let is_marked = lua.scope(|lua| {
        let mark = lua.metatable(table).map(|metatable| lua.get(metatable, ARRAY_MARK));
        mark.is_some_and(|mark| lua.is_true(mark))
    });
    if is_marked {
        return Some(lua.length(table));
    }
    let (mut count, mut highest) = (0, 0);
    let has_only_indices = lua.all(table, |lua, key, _| match lua.view(key) {
        View::Number(index) if index >= 1.0 && index.fract() == 0.0 => {
            (count, highest) = (count + 1, highest.max(index as i64));
            true
        }
        _ => false,
    });
    if !has_only_indices || count == 0 {
        return None;
    }
    if highest > count
        && let ratio @ 1.. = setting(lua, Setting::SparseRatio)
        && highest > (count * ratio).max(setting(lua, Setting::SparseSafe))
    {
        if setting(lua, Setting::SparseConvert) == 0 {
            refuse(lua, "table", "excessively sparse array");
        }
        return None;
    }
    Some(highest as usize)
}

/// C's `%.{precision}g`.
fn write_general(out: &mut Vec<u8>, number: f64, precision: usize) {
    let integer = number as i64;
    if integer as f64 == number
        && (1..10u64.pow(precision as u32)).contains(&integer.unsigned_abs())
    {
        return out.extend(itoa::Buffer::new().format(integer).bytes());
    }
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let scientific = format!("{number:.*e}", precision - 1);
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let text = match exponent.parse().unwrap_or(0) {
        exponent if (-4..precision as i32).contains(&exponent) => {
            trimmed(&format!("{number:.*}", (precision as i32 - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    };
    out.extend(text.bytes());
}
