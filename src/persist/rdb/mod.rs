//! Redis's snapshot format, for files and for the payloads of DUMP and RESTORE.

mod decode;
mod encode;
mod input;
mod lzf;
mod output;
pub mod payload;
mod reader;
mod stream;
#[cfg(test)]
mod tests;
mod writer;
mod ziplist;

use std::io;

use crc_fast::CrcAlgorithm;

pub use reader::{Piece, Reader, is_rdb};
pub use writer::{Preamble, Writer};

const CRC: CrcAlgorithm = CrcAlgorithm::Crc64Redis;

/// What Redis 7.2 and later and Valkey all read. Only data that needs more gets a higher version.
const USUAL_VERSION: u16 = 11;
const NEWEST_VERSION: u16 = 14;
const VALKEY_VERSION: u16 = 80;

/// The auxiliary field that holds a [`Position`](super::Position).
const POSITION_FIELD: &[u8] = b"larder-position";
/// Those that hold a place in the replication stream.
const STREAM_DB_FIELD: &[u8] = b"repl-stream-db";
const STREAM_ID_FIELD: &[u8] = b"repl-id";
const STREAM_OFFSET_FIELD: &[u8] = b"repl-offset";

/// The byte before a value.
mod kind {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_WITH_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_OF_ZIPLISTS: u8 = 14;
    pub const STREAM: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const LIST_OF_NODES: u8 = 18;
    pub const STREAM_WITH_COUNTERS: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_WITH_ACTIVE_TIMES: u8 = 21;
    pub const VALKEY_EXPIRING_HASH: u8 = 22;
    pub const EXPIRING_HASH: u8 = 24;
    pub const EXPIRING_HASH_LISTPACK: u8 = 25;
    pub const STREAM_WITH_PRODUCERS: u8 = 26;
    pub const STREAM_WITH_RELEASES: u8 = 27;
    pub const ARRAY: u8 = 28;

    /// What a node of a `LIST_OF_NODES` holds.
    pub const PLAIN_NODE: u64 = 1;
    pub const LISTPACK_NODE: u64 = 2;

    pub fn lowest_version(kind: u8) -> u16 {
        match kind {
            EXPIRING_HASH | EXPIRING_HASH_LISTPACK => 12,
            STREAM_WITH_PRODUCERS => 13,
            STREAM_WITH_RELEASES => 14,
            VALKEY_EXPIRING_HASH => super::VALKEY_VERSION,
            _ => super::USUAL_VERSION,
        }
    }
}

/// The byte before anything else in a file.
mod opcode {
    pub const FIRST: u8 = 240;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION_LIBRARY: u8 = 245;
    pub const MODULE_DATA: u8 = 247;
    pub const IDLE_TIME: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUXILIARY: u8 = 250;
    pub const SIZE_HINT: u8 = 251;
    pub const DEADLINE: u8 = 252;
    pub const DEADLINE_IN_SECONDS: u8 = 253;
    pub const DATABASE: u8 = 254;
    pub const END: u8 = 255;
}

/// Why bytes cannot be read.
#[derive(Debug)]
pub enum Fault {
    Io(io::Error),
    Damaged(&'static str),
    /// Names something that Larder cannot represent.
    Unsupported(String),
}

fn ensure(holds: bool, problem: &'static str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::Damaged(problem)) }
}
