//! What DUMP gives and RESTORE takes: a value's kind, the value, a version and a checksum.

use super::input::Input;
use super::output::Output;
use super::{CRC, NEWEST_VERSION, USUAL_VERSION, VALKEY_VERSION, decode, encode, kind, opcode};
use crate::config::Config;
use crate::keyspace::Dialect;
use crate::types::Value;

#[derive(PartialEq, Eq, Debug)]
pub enum Refusal {
    VersionOrChecksum,
    Malformed,
}

pub fn dump(value: &Value, config: &Config) -> Vec<u8> {
    let (mut out, kind) =
        (Output::new(config.rdbcompression), encode::kind_of(value, Dialect::Redis));
    out.byte(kind);
    encode::value(&mut out, kind, value, config);
    wrap(out, kind::lowest_version(kind))
}

/// What FUNCTION DUMP gives for these sources.
pub fn dump_libraries(sources: &[impl AsRef<[u8]>], config: &Config) -> Vec<u8> {
    let mut out = Output::new(config.rdbcompression);
    for source in sources {
        out.byte(opcode::FUNCTION_LIBRARY);
        out.string(source.as_ref());
    }
    wrap(out, USUAL_VERSION)
}

pub fn restore_libraries(payload: &[u8]) -> Result<Vec<Vec<u8>>, Refusal> {
    let (body, _) = unwrap(payload).ok_or(Refusal::VersionOrChecksum)?;
    let (mut input, mut sources) = (Input::new(&body, body.len() as u64), Vec::new());
    while let Ok(opcode) = input.byte() {
        let source = input.owned_string().ok().filter(|_| opcode == opcode::FUNCTION_LIBRARY);
        sources.push(source.ok_or(Refusal::Malformed)?);
    }
    Ok(sources)
}

fn wrap(mut out: Output, version: u16) -> Vec<u8> {
    out.raw(&version.to_le_bytes());
    out.raw(&crc_fast::checksum(CRC, &out.bytes).to_le_bytes());
    out.bytes
}

pub fn restore(payload: &[u8], config: &Config) -> Result<Value, Refusal> {
    let (body, version) = unwrap(payload).ok_or(Refusal::VersionOrChecksum)?;
    let mut input = Input::new(&body, body.len() as u64);
    let value = input.byte().and_then(|kind| decode::value(&mut input, kind, version, config));
    value.ok().filter(|value| !value.is_vacant()).ok_or(Refusal::Malformed)
}

fn unwrap(payload: &[u8]) -> Option<(&[u8], u16)> {
    let (checked, checksum) = payload.split_last_chunk()?;
    let (body, version) = checked.split_last_chunk()?;
    let version = u16::from_le_bytes(*version);
    let is_known = version <= NEWEST_VERSION || version == VALKEY_VERSION;
    (is_known && crc_fast::checksum(CRC, checked) == u64::from_le_bytes(*checksum))
        .then_some((body, version))
}
