//! Writes an RDB file.

use std::io;
use std::sync::Arc;

use crc_fast::Digest;

use super::output::Output;
use super::{
    CRC, POSITION_FIELD, STREAM_DB_FIELD, STREAM_ID_FIELD, STREAM_OFFSET_FIELD, USUAL_VERSION,
    VALKEY_VERSION, encode, kind, opcode,
};
use crate::config::Config;
use crate::keyspace::{Body, Census, Dialect, Record, StreamMark, Usage};
use crate::persist::Position;
use crate::persist::disk::File;

const MAGIC_SIZE: u64 = 9;
const WRITE_BEHIND_STEP: u64 = 4 << 20;

/// What a file says before its keys.
pub struct Preamble {
    pub position: Position,
    pub unix_millis: u64,
    pub is_aof_base: bool,
    pub dialect: Dialect,
    pub stream: Option<StreamMark>,
    /// The source of each function library.
    pub libraries: Vec<Arc<[u8]>>,
    pub census: Vec<Census>,
}

/// Sends bytes to the file. After an error it drops them, and the writer reports the error.
pub struct Drain {
    file: File,
    offset: u64,
    written_behind: u64,
    crc: Digest,
    error: Option<io::Error>,
}

impl Drain {
    pub fn write(&mut self, bytes: &[u8]) {
        if self.error.is_some() {
            return;
        }
        self.crc.update(bytes);
        self.error = self.file.write_at(self.offset, bytes).err();
        self.offset += bytes.len() as u64;
        if self.offset >= self.written_behind + WRITE_BEHIND_STEP {
            let end = self.offset - self.offset % WRITE_BEHIND_STEP;
            self.file.write_behind(self.written_behind..end);
            self.written_behind = end;
        }
    }
}

pub struct Writer {
    out: Output,
    config: Arc<Config>,
    dialect: Dialect,
    version: u16,
    selected: Option<usize>,
}

impl Writer {
    /// The version is known only at the end, so the file's first bytes are written last.
    pub fn new(file: File, preamble: &Preamble, config: Arc<Config>) -> Self {
        let mut out = Output::new(config.rdbcompression);
        let crc = Digest::new(CRC);
        out.drain = Some(Drain { file, offset: MAGIC_SIZE, written_behind: 0, crc, error: None });
        for (name, value) in [
            (&b"larder-ver"[..], env!("CARGO_PKG_VERSION").to_owned()),
            (POSITION_FIELD, preamble.position.to_string()),
            (b"redis-bits", usize::BITS.to_string()),
            (b"ctime", (preamble.unix_millis / 1000).to_string()),
            (b"aof-base", u8::from(preamble.is_aof_base).to_string()),
        ]
        .into_iter()
        .chain(preamble.stream.iter().flat_map(|mark| {
            [
                (STREAM_DB_FIELD, mark.db.to_string()),
                (STREAM_ID_FIELD, mark.id.clone()),
                (STREAM_OFFSET_FIELD, mark.offset.to_string()),
            ]
        })) {
            out.byte(opcode::AUXILIARY);
            out.string(name);
            out.string(value.as_bytes());
        }
        for source in &preamble.libraries {
            out.byte(opcode::FUNCTION_LIBRARY);
            out.string(source);
        }
        let mut writer =
            Self { out, config, dialect: preamble.dialect, version: USUAL_VERSION, selected: None };
        for census in &preamble.census {
            writer.select(census.db);
            writer.out.byte(opcode::SIZE_HINT);
            writer.out.count(census.keys);
            writer.out.count(census.expiring);
        }
        writer
    }

    #[inline]
    fn select(&mut self, db: usize) {
        if self.selected.replace(db) != Some(db) {
            self.out.byte(opcode::DATABASE);
            self.out.count(db);
        }
    }

    #[inline]
    pub fn add(&mut self, record: Record) {
        self.select(record.label.db);
        let out = &mut self.out;
        if let Some(deadline) = record.label.deadline {
            out.byte(opcode::DEADLINE);
            out.time(deadline as i64);
        }
        match record.label.usage {
            Usage::Unknown => {}
            Usage::Frequency(frequency) => out.raw(&[opcode::FREQUENCY, frequency]),
            Usage::IdleSeconds(seconds) => {
                out.byte(opcode::IDLE_TIME);
                out.number(seconds.into());
            }
        }
        match record.body {
            Body::String(string) => {
                out.byte(kind::STRING);
                out.string(record.key);
                out.string(string);
            }
            Body::Value(value) => {
                let kind = encode::kind_of(&value, self.dialect);
                self.version = self.version.max(kind::lowest_version(kind));
                out.byte(kind);
                out.string(record.key);
                encode::value(out, kind, &value, &self.config);
            }
        }
    }

    /// Whether a write has failed, so that adding more is of no use.
    pub fn has_failed(&self) -> bool {
        self.out.drain.as_ref().is_some_and(|drain| drain.error.is_some())
    }

    /// Ends and syncs the file, and gives its size.
    pub fn finish(mut self) -> io::Result<u64> {
        self.out.byte(opcode::END);
        let mut drain = self.out.drain.expect("a file's output has a drain");
        drain.write(&self.out.bytes);
        let magic = match self.version {
            VALKEY_VERSION => format!("VALKEY{VALKEY_VERSION:03}"),
            version => format!("REDIS{version:04}"),
        };
        let (head, body) = (crc_fast::checksum(CRC, magic.as_bytes()), drain.crc.finalize());
        let checksum = crc_fast::checksum_combine(CRC, head, body, drain.offset - MAGIC_SIZE);
        drain.write(&if self.config.rdbchecksum { checksum } else { 0 }.to_le_bytes());
        drain.error.map_or(Ok(()), Err)?;
        drain.file.write_at(0, magic.as_bytes())?;
        drain.file.sync()?;
        Ok(drain.offset)
    }
}
