//! Turns a command's reply into a Lua value.

use larder_resp::parse_int;

use super::lua::{Lua, Nil, Value};
use super::run::COUNTED;

/// Reads one reply from `bytes`, which this server wrote and so are well formed.
pub fn read<'s>(lua: &mut Lua<'s>, bytes: &mut &[u8]) -> Value<'s> {
    let end = bytes.iter().position(|&byte| byte == b'\r').expect("a reply's line ends");
    let (marker, line) = (bytes[0], &bytes[1..end]);
    *bytes = &bytes[end + 2..];
    let number = || parse_int(line).unwrap_or_default();
    let len = || number() as usize;
    let mut body = || {
        let (body, rest) = bytes.split_at(len());
        *bytes = &rest[2..];
        body
    };
    match marker {
        b'$' | b'*' if line == b"-1" => lua.push(false),
        b'$' => lua.push(body()),
        b':' => lua.push(number() as f64),
        b'+' => lua.record("ok", line).into(),
        b'-' => {
            let error = lua.record("err", line);
            lua.set(error, COUNTED, true);
            error.into()
        }
        b'*' | b'>' => {
            let array = lua.table(len(), 0);
            for index in 1..=len() {
                lua.scope(|lua| {
                    let element = read(lua, bytes);
                    lua.set(array, index, element);
                });
            }
            array.into()
        }
        b'%' | b'~' | b'|' => {
            let entries = lua.table(0, len());
            for _ in 0..len() {
                lua.scope(|lua| {
                    let key = read(lua, bytes);
                    let value = if marker == b'~' { lua.push(true) } else { read(lua, bytes) };
                    lua.set(entries, key, value);
                });
            }
            match marker {
                b'%' => lua.record("map", entries).into(),
                b'~' => lua.record("set", entries).into(),
                // Scripts do not see attributes.
                _ => read(lua, bytes),
            }
        }
        b'=' => {
            let body = body();
            let verbatim = lua.record("string", &body[4..]);
            lua.set(verbatim, "format", &body[..3]);
            lua.record("verbatim_string", verbatim).into()
        }
        b',' => {
            let double = String::from_utf8_lossy(line).parse().unwrap_or(f64::NAN);
            lua.record("double", double).into()
        }
        b'(' => lua.record("big_number", line).into(),
        b'#' => lua.push(line == b"t"),
        _ => lua.push(Nil),
    }
}
