//! `cjson.decode`. It takes what Redis takes: raw bytes in strings, and C's spellings of numbers.

use std::borrow::Cow;

use super::{ARRAY_MARK, MAX_DEPTH, Setting, check_one_argument, setting};
use crate::script::lua::{Lua, Null, Table, Value};

pub fn decode(lua: &mut Lua) -> usize {
    check_one_argument(lua);
    let text = lua.text_argument(1);
    if let [0, _, ..] | [_, 0, ..] = text {
        lua.fail("JSON parser does not support UTF-16 or UTF-32");
    }
    let mut decoder = Decoder {
        text,
        at: 0,
        token_start: 0,
        max_depth: setting(lua, Setting::DecodeMaxDepth).min(MAX_DEPTH),
        takes_c_numbers: setting(lua, Setting::DecodeInvalidNumbers) != 0,
        array_metatable: (setting(lua, Setting::MarkArrays) != 0)
            .then(|| lua.record(ARRAY_MARK, true)),
    };
    let first = decoder.token();
    let value = decoder.value(lua, first, 1);
    match decoder.token() {
        Token::End => lua.give(value),
        other => decoder.unexpected(lua, "the end", &other),
    }
}

enum Token<'a> {
    Punctuation(u8),
    String(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

struct Decoder<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or where it went wrong.
    token_start: usize,
    max_depth: i64,
    takes_c_numbers: bool,
    array_metatable: Option<Table<'a>>,
}

impl<'a> Decoder<'a> {
    fn value<'s>(&mut self, lua: &mut Lua<'s>, first: Token, depth: i64) -> Value<'s> {
        match first {
            Token::String(text) => lua.push(&*text),
            Token::Number(number) => lua.push(number),
            Token::Boolean(truth) => lua.push(truth),
            Token::Null => lua.push(Null),
            Token::Punctuation(b'[' | b'{') if depth > self.max_depth => lua.fail(format!(
                "Found too many nested data structures ({depth}) at character {}",
                self.at
            )),
            Token::Punctuation(b'[') => self.array(lua, depth + 1).into(),
            Token::Punctuation(b'{') => self.object(lua, depth + 1).into(),
            other => self.unexpected(lua, "value", &other),
        }
    }

    fn array<'s>(&mut self, lua: &mut Lua<'s>, depth: i64) -> Table<'s> {
        let array = lua.table(0, 0);
        lua.set_metatable(array.into(), self.array_metatable);
        let (mut next, mut len) = (self.first_before(b']'), 0);
        while let Some(first) = next {
            len += 1;
            lua.scope(|lua| {
                let element = self.value(lua, first, depth);
                lua.set(array, len, element);
            });
            next = self.next_before(lua, b']', "comma or array end");
        }
        array
    }

    fn object<'s>(&mut self, lua: &mut Lua<'s>, depth: i64) -> Table<'s> {
        let object = lua.table(0, 0);
        let mut next = self.first_before(b'}');
        while let Some(key) = next {
            let Token::String(key) = key else { self.unexpected(lua, "object key string", &key) };
            let first = match self.token() {
                Token::Punctuation(b':') => self.token(),
                other => self.unexpected(lua, "colon", &other),
            };
            lua.scope(|lua| {
                let value = self.value(lua, first, depth);
                lua.set(object, &*key, value);
            });
            next = self.next_before(lua, b'}', "comma or object end");
        }
        object
    }

    /// The first token inside brackets, unless they are empty.
    fn first_before(&mut self, closing: u8) -> Option<Token<'a>> {
        Some(self.token())
            .filter(|token| !matches!(token, Token::Punctuation(it) if *it == closing))
    }

    /// The token after a comma, unless the brackets close.
    fn next_before(&mut self, lua: &mut Lua, closing: u8, expected: &str) -> Option<Token<'a>> {
        match self.first_before(closing)? {
            Token::Punctuation(b',') => Some(self.token()),
            other => self.unexpected(lua, expected, &other),
        }
    }

    fn unexpected(&self, lua: &mut Lua, expected: &str, found: &Token) -> ! {
        let found = match found {
            Token::Punctuation(b'{') => "T_OBJ_BEGIN",
            Token::Punctuation(b'}') => "T_OBJ_END",
            Token::Punctuation(b'[') => "T_ARR_BEGIN",
            Token::Punctuation(b']') => "T_ARR_END",
            Token::Punctuation(b':') => "T_COLON",
            Token::Punctuation(_) => "T_COMMA",
            Token::String(_) => "T_STRING",
            Token::Number(_) => "T_NUMBER",
            Token::Boolean(_) => "T_BOOLEAN",
            Token::Null => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(problem) => problem,
        };
        lua.fail(format!(
            "Expected {expected} but found {found} at character {}",
            self.token_start + 1
        ))
    }

    fn token(&mut self) -> Token<'a> {
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.text.get(self.at) {
            self.at += 1;
        }
        self.token_start = self.at;
        let (token, len) = match &self.text[self.at..] {
            [] | [0, ..] => (Token::End, 0),
            [b'"', ..] => return self.string(),
            &[byte @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => {
                (Token::Punctuation(byte), 1)
            }
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            rest => match leading_number(rest)
                .filter(|_| self.takes_c_numbers || !is_c_number(rest))
            {
                Some((number, len)) => (Token::Number(number), len),
                None if b"-0123456789".contains(&rest[0]) => (Token::Invalid("invalid number"), 0),
                None => (Token::Invalid("invalid token"), 0),
            },
        };
        self.at += len;
        token
    }

    fn string(&mut self) -> Token<'a> {
        let mut unescaped = Vec::new();
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let (plain, rest) =
                rest.split_at(memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len()));
            self.at += plain.len();
            let escape = match rest {
                [b'"', ..] => {
                    self.at += 1;
                    return Token::String(match unescaped.is_empty() {
                        true => plain.into(),
                        false => [&unescaped, plain].concat().into(),
                    });
                }
                [b'\\', b'u', ..] => unicode_escape(rest).ok_or("invalid unicode escape code"),
                [b'\\', escaped @ ..] => simple_escape(escaped).ok_or("invalid escape code"),
                _ => Err("unexpected end of string"),
            };
            match escape {
                Ok((character, len)) => {
                    unescaped.extend_from_slice(plain);
                    unescaped.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.at += len;
                }
                Err(problem) => {
                    self.token_start = self.at;
                    return Token::Invalid(problem);
                }
            }
        }
    }
}

fn simple_escape(after_backslash: &[u8]) -> Option<(char, usize)> {
    let position = b"\"\\/bfnrt".iter().position(|known| Some(known) == after_backslash.first())?;
    Some((b"\"\\/\x08\x0c\n\r\t"[position].into(), 2))
}

fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |escape: &[u8; 6]| {
        let mut digits = escape.strip_prefix(b"\\u")?.iter();
        digits.try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16(text.as_chunks().0.iter().map_while(unit)).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

/// Whether a number starts in a way that only C allows.
fn is_c_number(text: &[u8]) -> bool {
    let unsigned = text.trim_prefix(b"-");
    matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..] | [b'+' | b'A'.., ..])
}

/// The longest start of `text` that is a number, as `strtod` finds it, and its length.
fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    /// Nothing that `strtod` stops short of, such as `1e+` or `infinit`, is longer than this.
    const LONGEST_FALSE_START: usize = 5;
    if text[0] == b'.' {
        return None;
    }
    let len =
        text.iter().take_while(|it| it.is_ascii_alphanumeric() || b"+-.".contains(it)).count();
    (len.saturating_sub(LONGEST_FALSE_START)..=len).rev().find_map(|len| {
        let decimal = str::from_utf8(&text[..len]).ok()?.parse().ok();
        Some((decimal.or_else(|| crate::number::parse_double(&text[..len]))?, len))
    })
}
