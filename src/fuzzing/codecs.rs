//! The Lua libraries `cjson`, `cmsgpack` and `struct`: what decodes must encode, and decode alike.

use std::cell::RefCell;

use larder_resp::{Reply, Request};

use super::{owned, split_line};
use crate::config::LogLevel;
use crate::script::{Engine, Handle, Host, Invocation, Kind};

const CHECKS: &str = r#"
local function same(a, b, depth, slack)
  if type(a) == 'number' and type(b) == 'number' and math.abs(a - b) <= math.abs(a) * slack then
    return true
  end
  if type(a) ~= 'table' or type(b) ~= 'table' then return a == b or (a ~= a and b ~= b) end
  -- cmsgpack cuts off what lies deeper, and no table equals another as a key.
  if depth > 12 then return true end
  for k, v in pairs(a) do
    if type(k) ~= 'table' and not same(v, b[k], depth + 1, slack) then return false end
  end
  for k in pairs(b) do
    if type(k) ~= 'table' and a[k] == nil then return false end
  end
  return true
end
local function list(...) return {n = select('#', ...), ...} end
local checks = {}

function checks.cjson(text)
  local decodes, value = pcall(cjson.decode, text)
  if not decodes then return end
  -- Infinity and NaN decode but do not encode, and numbers keep 14 digits.
  local encodes, again = pcall(cjson.encode, value)
  if not encodes then return assert(again:find('must not be NaN or Inf'), again) end
  assert(same(value, cjson.decode(again), 0, 1e-13))
end

function checks.cmsgpack(bytes)
  pcall(cmsgpack.unpack_one, bytes, #bytes % 5)
  pcall(cmsgpack.unpack_limit, bytes, 2, #bytes % 3)
  local values = list(pcall(cmsgpack.unpack, bytes))
  for index = 2, values[1] and values.n or 0 do
    local unpacks, again = pcall(cmsgpack.unpack, cmsgpack.pack(values[index]))
    -- A key that lies too deep is packed as nil.
    if unpacks then assert(same(values[index], again, 0, 0)) else assert(again:find('is nil')) end
  end
end

function checks.struct(format, bytes)
  local is_sized, size = pcall(struct.size, format)
  if is_sized and size > 65536 then return end
  pcall(struct.unpack, format, bytes, tonumber(bytes:match('^-?%d+')))
  local values = list(pcall(struct.unpack, format, bytes))
  if not values[1] or not is_sized or values.n > 1000 then return end
  assert(values[values.n] == size + 1)
  local packed = struct.pack(format, unpack(values, 2, values.n - 1))
  assert(#packed == size)
  -- A double rounds the widest integers.
  for index, value in ipairs({struct.unpack(format, packed)}) do
    assert(same(value, values[index + 1], 0, 0) or math.abs(values[index + 1]) >= 2^53)
  end
end

checks[ARGV[1]](ARGV[2], ARGV[3])
"#;

/// The checks call no command.
struct NoServer;

impl Host for NoServer {
    fn call(&mut self, _: &Request, _: &mut Reply) {}
    fn permits(&mut self, _: &Request) -> Result<bool, &'static str> {
        Ok(false)
    }
    fn set_logging(&mut self, _: bool) {}
    fn note_error(&mut self, _: &[u8], _: bool) {}
    fn log(&mut self, _: LogLevel, _: &str) {}
    fn interruption(&mut self) -> Option<&'static str> {
        None
    }
}

thread_local! {
    static ENGINE: RefCell<(Engine, Handle)> = {
        let mut engine = Engine::new(Kind::Script, &mut NoServer).unwrap();
        let code = engine.compile(CHECKS.as_bytes(), &mut NoServer).unwrap();
        RefCell::new((engine, code))
    };
}

fn check(words: &[&[u8]]) {
    ENGINE.with_borrow_mut(|(engine, code)| {
        let words = words.iter().copied();
        let invocation = Invocation { code: *code, name: b"checks", key_count: 0, words };
        if let Err(failure) = engine.run(invocation, &mut NoServer, &mut Reply::default()) {
            panic!("{}", failure.text.escape_ascii());
        }
    });
}

pub fn cjson(input: &[u8]) {
    check(&[b"cjson", input]);
}

pub fn cmsgpack(input: &[u8]) {
    check(&[b"cmsgpack", input]);
}

/// The first line is the format.
pub fn structs(input: &[u8]) {
    let (format, bytes) = split_line(input);
    check(&[b"struct", format, bytes]);
}

pub fn cjson_seeds() -> Vec<Vec<u8>> {
    owned([
        r#"{ "a" : [ 1 , -2.5e3 , true , false , null ] , "b" : { } , "" : [ [ ] ] }"#,
        r#""\u00e9\ud83d\ude00\b\f\n\r\t\"\\\/""#,
        r#"[ 0x1F , 1e999 , -inf , NaN , 12345678901234567 ]"#,
    ])
}

pub fn cmsgpack_seeds() -> Vec<Vec<u8>> {
    owned([
        &b"\x82\xa1a\x93\x01\xff\xc3\x07\x81\xc2\xc0"[..],
        b"\xcc\x80\xcd\x01\0\xce\0\x01\0\0\xcf\0\0\0\x01\0\0\0\0\xd0\x80\xd1\x80\0\xd2\x80\0\0\0",
        b"\xd3\x80\0\0\0\0\0\0\0\xca\x3f\xc0\0\0\xcb\x3f\xb9\x99\x99\x99\x99\x99\x9a",
        b"\xd9\x01a\xda\0\x01b\xdb\0\0\0\x01c\xdc\0\x01\x01\xdd\0\0\0\x01\x02",
        b"\xde\0\x01\x01\x02\xdf\0\0\0\x01\xa1k\x90",
    ])
}

pub fn structs_seeds() -> Vec<Vec<u8>> {
    let formats = ["> b B h H i I", "< l L T x", "! 4 b i3 I7 d f", "!8 c3 i16", "B c0 s", "= i1"];
    let bytes = b"\n\x03abc\0\xff\xfe\x80 0123456789 abcdefghijklmnopqrstuvwxyz";
    formats.map(|format| [format.as_bytes(), bytes].concat()).into()
}
