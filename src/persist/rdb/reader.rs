//! Reads an RDB file, a batch of keys at a time.

use std::io;
use std::path::Path;

use super::input::Input;
use super::{
    Fault, NEWEST_VERSION, POSITION_FIELD, STREAM_DB_FIELD, STREAM_ID_FIELD, STREAM_OFFSET_FIELD,
    VALKEY_VERSION, decode, ensure, kind, opcode,
};
use crate::config::Config;
use crate::keyspace::{Label, Records, StreamMark, Usage};
use crate::persist::disk::DiskFile;
use crate::persist::{AtPath, FileError, Position};

/// Files older than this end without a checksum.
const FIRST_CHECKSUMMED_VERSION: u16 = 5;
const BATCH_KEYS: usize = 512;
const BATCH_BYTES: u64 = 256 << 10;

/// Whether a file starts as an RDB does, rather than with commands.
pub fn is_rdb(file: &dyn DiskFile) -> io::Result<bool> {
    let mut start = [0; 5];
    if file.size()? >= 5 {
        file.read_at(0, &mut start)?;
    }
    Ok(matches!(&start, b"REDIS" | b"VALKE"))
}

pub enum Piece {
    /// Keys, which were added to the batch.
    Keys,
    Position(Position),
    /// The source of a function library.
    Library(Vec<u8>),
    /// About how many keys a database holds.
    Size {
        db: usize,
        keys: usize,
    },
    /// The checksum of a file that has passed it.
    End(u64),
}

pub struct Reader<'a> {
    path: &'a Path,
    input: Input<'a>,
    config: &'a Config,
    pub version: u16,
    /// The database in which a replication stream goes on after this snapshot.
    pub stream_db: Option<usize>,
    stream_id: Option<String>,
    stream_offset: Option<u64>,
    /// For the next key.
    label: Label,
}

impl<'a> Reader<'a> {
    pub fn new(
        path: &'a Path,
        file: &'a dyn DiskFile,
        config: &'a Config,
    ) -> Result<Self, FileError> {
        let input = Input::new(file, file.size().at(path)?);
        let mut reader = Self {
            path,
            input,
            config,
            version: 0,
            stream_db: None,
            stream_id: None,
            stream_offset: None,
            label: Label::default(),
        };
        reader.read_magic().map_err(|fault| reader.explain(fault))?;
        Ok(reader)
    }

    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// Where the data stands in a replication stream, if the fields read so far say so.
    pub fn stream_mark(&self) -> Option<StreamMark> {
        let db = self.stream_db.filter(|&db| db < self.config.databases)?;
        Some(StreamMark { id: self.stream_id.clone()?, offset: self.stream_offset?, db })
    }

    /// Reads on. Only [`Piece::End`] tells that what came before it is sound.
    pub fn next(&mut self, batch: &mut Records) -> Result<Piece, FileError> {
        self.read_piece(batch).map_err(|fault| self.explain(fault))
    }

    fn explain(&self, fault: Fault) -> FileError {
        match fault {
            Fault::Io(error) => FileError::Io { path: self.path.into(), error },
            Fault::Damaged(problem) => FileError::damaged(self.path, self.offset(), problem),
            Fault::Unsupported(what) => {
                FileError::refused(self.path, format!("{what} (at offset {})", self.offset()))
            }
        }
    }

    fn read_magic(&mut self) -> Result<(), Fault> {
        let magic = self.input.array::<9>()?;
        let digits = magic.strip_prefix(b"REDIS").or(magic.strip_prefix(b"VALKEY"));
        let version = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        self.version = version.ok_or(Fault::Damaged("it does not start as an RDB file does"))?;
        if (1..=NEWEST_VERSION).contains(&self.version) || self.version == VALKEY_VERSION {
            return Ok(());
        }
        Err(Fault::Unsupported(format!("Larder does not know RDB version {}", self.version)))
    }

    fn read_piece(&mut self, batch: &mut Records) -> Result<Piece, Fault> {
        let start = self.offset();
        while batch.len() < BATCH_KEYS && self.offset() - start < BATCH_BYTES {
            match self.input.byte()? {
                kind @ ..opcode::FIRST => self.read_key(kind, batch)?,
                opcode => {
                    if let Some(piece) = self.read_opcode(opcode)? {
                        return Ok(piece);
                    }
                }
            }
        }
        Ok(Piece::Keys)
    }

    #[inline]
    fn read_key(&mut self, kind: u8, batch: &mut Records) -> Result<(), Fault> {
        let next = Label { db: self.label.db, ..Label::default() };
        let (label, input) = (std::mem::replace(&mut self.label, next), &mut self.input);
        if kind == kind::STRING {
            return batch.read_string(label, |bytes| input.append_string(bytes));
        }
        let key = input.owned_string()?;
        match decode::value(input, kind, self.version, self.config) {
            // Old servers could save an empty collection, which stands for no key.
            Ok(value) if value.is_vacant() => {}
            Ok(value) => batch.push_value(label, &key, value),
            Err(Fault::Unsupported(what)) => {
                let key = key[..key.len().min(256)].escape_ascii();
                let problem = format!("key \"{key}\" holds {what}, which Larder does not support");
                return Err(Fault::Unsupported(problem));
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    fn read_opcode(&mut self, opcode: u8) -> Result<Option<Piece>, Fault> {
        let (input, label) = (&mut self.input, &mut self.label);
        match opcode {
            opcode::DEADLINE => label.deadline = Some(input.time()?.max(0) as u64),
            opcode::DEADLINE_IN_SECONDS => {
                label.deadline = Some(u64::from(u32::from_le_bytes(input.array()?)) * 1000);
            }
            opcode::FREQUENCY => label.usage = Usage::Frequency(input.byte()?),
            opcode::IDLE_TIME => {
                label.usage = Usage::IdleSeconds(input.number()?.min(u32::MAX.into()) as u32)
            }
            opcode::DATABASE => {
                label.db = input.number()? as usize;
                if label.db >= self.config.databases {
                    let (db, count) = (label.db, self.config.databases);
                    return Err(Fault::Unsupported(format!(
                        "it uses database {db}, and `databases` is {count}"
                    )));
                }
            }
            opcode::SIZE_HINT => {
                // A key takes at least three bytes.
                let (keys, _expiring) =
                    (input.number()?.min(input.remaining() / 3), input.number()?);
                return Ok(Some(Piece::Size { db: label.db, keys: keys as usize }));
            }
            opcode::SLOT_SIZES => _ = (input.number()?, input.number()?, input.number()?),
            opcode::AUXILIARY => {
                let (name, value) = (input.owned_string()?, input.owned_string()?);
                let number = || u64::try_from(larder_resp::parse_int(&value)?).ok();
                match &name[..] {
                    POSITION_FIELD => return Ok(Position::parse(&value).map(Piece::Position)),
                    STREAM_DB_FIELD => self.stream_db = number().map(|db| db as usize),
                    STREAM_OFFSET_FIELD => self.stream_offset = number(),
                    STREAM_ID_FIELD
                        if value.len() == 40 && value.iter().all(u8::is_ascii_hexdigit) =>
                    {
                        self.stream_id = String::from_utf8(value).ok();
                    }
                    _ => {}
                }
            }
            opcode::FUNCTION_LIBRARY => return Ok(Some(Piece::Library(input.owned_string()?))),
            opcode::END => {
                let computed = input.checksum();
                if self.version >= FIRST_CHECKSUMMED_VERSION {
                    let stored = u64::from_le_bytes(input.array()?);
                    let passes = stored == computed || stored == 0 || !self.config.rdbchecksum;
                    ensure(passes, "the file fails its checksum")?;
                }
                return Ok(Some(Piece::End(computed)));
            }
            opcode::MODULE_DATA => {
                let module = decode::module_name(input)?;
                return Err(Fault::Unsupported(format!("it holds data of module type {module}")));
            }
            _ => {
                return Err(Fault::Unsupported(format!(
                    "Larder does not know RDB opcode {opcode}"
                )));
            }
        }
        Ok(None)
    }
}
