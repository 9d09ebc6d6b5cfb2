//! Makes LuaJIT read source as Lua 5.1 does, by small rewrites that keep every line's number.
//!
//! - In Lua 5.1 an unknown escape such as `\.` is the character itself. LuaJIT refuses it, or, as
//!   with `\x` and `\z`, gives it a meaning.
//! - `1LL` and `1i` are malformed numbers in Lua 5.1. In LuaJIT they would load the FFI.
//! - LuaJIT drops the caller's frame even for a tail call of a native function, and with it the
//!   line of an error in `return redis.call(...)`. Parentheses make that an ordinary call.

use std::ffi::CStr;

use super::lua::{Lua, Value};

/// Native functions that often fail, and what opens the wrapping of a returned call to each.
const WRAPPED_CALLEES: [(&str, &str); 2] = [
    (
        "error redis.call server.call redis.sha1hex redis.acl_check_cmd cjson.encode cjson.decode \
         cmsgpack.pack struct.pack struct.size math.random",
        "(",
    ),
    // Bare parentheses would keep only the first of their results.
    (
        "unpack struct.unpack cmsgpack.unpack cmsgpack.unpack_one cmsgpack.unpack_limit",
        "(function(...) return ... end)(",
    ),
];

/// Gives a function, or an error message.
pub fn compile<'s>(lua: &mut Lua<'s>, source: &[u8], name: &CStr) -> Result<Value<'s>, Value<'s>> {
    match translate(source) {
        Ok(translated) => lua.compile(&translated, name),
        Err(MalformedNumber { at, len }) => {
            let line = 1 + memchr::memchr_iter(b'\n', &source[..at]).count();
            let (name, number) = (name.to_string_lossy(), source[at..][..len].escape_ascii());
            let name = name.trim_start_matches('@');
            Err(lua.push(&*format!("{name}:{line}: malformed number near '{number}'")))
        }
    }
}

#[derive(Debug, PartialEq)]
struct MalformedNumber {
    at: usize,
    len: usize,
}

fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

fn count_while(text: &[u8], wanted: impl Fn(&u8) -> bool) -> usize {
    text.iter().position(|byte| !wanted(byte)).unwrap_or(text.len())
}

fn translate(source: &[u8]) -> Result<Vec<u8>, MalformedNumber> {
    // The space stops LuaJIT from skipping a first line that starts with `#`.
    let mut out = vec![b' '];
    let (mut at, mut depth) = (0, 0usize);
    // The depth of parentheses at each call that is being wrapped.
    let mut wrapped = Vec::new();
    while let rest @ [first, ..] = &source[at..] {
        let len = match rest {
            [b'"' | b'\'', ..] => {
                at += translate_string(rest, &mut out);
                continue;
            }
            [b'-', b'-', comment @ ..] => {
                let line = || count_while(comment, |byte| !b"\r\n".contains(byte));
                2 + long_bracket_len(comment).unwrap_or_else(line)
            }
            [b'[', ..] => long_bracket_len(rest).unwrap_or(1),
            [b'0'..=b'9', ..] => {
                let len = count_while(rest, |byte| is_name_byte(byte) || *byte == b'.');
                if rest[..len].iter().any(|byte| b"iIlLuU".contains(byte)) {
                    return Err(MalformedNumber { at, len });
                }
                len
            }
            _ => count_while(rest, is_name_byte).max(1),
        };
        let (token, after) = rest.split_at(len);
        out.extend_from_slice(token);
        at += len;
        match first {
            b'(' => depth += 1,
            b')' => {
                depth = depth.saturating_sub(1);
                out.extend(wrapped.pop_if(|outer| *outer == depth).map(|_| b')'));
            }
            _ if token == b"return"
                && let Some(opening) = wrapping(after.trim_ascii_start()) =>
            {
                wrapped.push(depth);
                out.extend(opening.bytes());
            }
            _ => {}
        }
    }
    Ok(out)
}

/// How to wrap the call that `text` starts with, if it needs it.
fn wrapping(text: &[u8]) -> Option<&'static str> {
    let (callee, after) =
        text.split_at(count_while(text, |byte| is_name_byte(byte) || *byte == b'.'));
    let is_listed = |names: &str| names.split(' ').any(|name| name.as_bytes() == callee);
    let (_, opening) = WRAPPED_CALLEES.iter().find(|(names, _)| is_listed(names))?;
    after.trim_ascii_start().starts_with(b"(").then_some(opening)
}

/// The length of the `[==[ ... ]==]` that `text` starts with, if it does.
fn long_bracket_len(text: &[u8]) -> Option<usize> {
    let level = count_while(text.strip_prefix(b"[")?, |&byte| byte == b'=');
    let body = text[1 + level..].strip_prefix(b"[")?;
    let closing = [&b"]"[..], &text[1..=level], b"]"].concat();
    Some(memchr::memmem::find(body, &closing).map_or(text.len(), |end| end + 2 * closing.len()))
}

/// Copies the quoted string that `text` starts with, and gives its length.
fn translate_string(text: &[u8], out: &mut Vec<u8>) -> usize {
    out.push(text[0]);
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        at += 1;
        if let (b'\\', Some(&escaped)) = (byte, text.get(at)) {
            if escaped.is_ascii_digit() || b"abfnrtv\\\"'\r\n".contains(&escaped) {
                out.push(b'\\');
            }
            out.push(escaped);
            at += 1;
        } else {
            out.push(byte);
            if byte == text[0] {
                break;
            }
        }
    }
    at
}

#[test]
fn only_code_is_rewritten() {
    for (source, expected) in [
        (r#"x = "\.\n\x41\"" .. '\\\-'"#, r#"x = ".\nx41\"" .. '\\-'"#),
        ("x = [=[\\. ]] 1LL]=] -- 1i '\n--[[\n1i]] a1i = 0xff", ""),
        ("return redis.call('a)', f(1)).ok", "return( redis.call('a)', f(1))).ok"),
        ("return errors(1), 'return error(1)'", ""),
    ] {
        let expected = format!(" {}", if expected.is_empty() { source } else { expected });
        assert_eq!(String::from_utf8(translate(source.as_bytes()).unwrap()).unwrap(), expected);
    }
    assert_eq!(translate(b"x=1e+5i"), Err(MalformedNumber { at: 5, len: 2 }));
}
