//! Lists the keys of a snapshot without loading it.

use std::path::Path;

use super::disk::{Access, Disk, RealDisk};
use super::rdb::{Piece, Reader};
use super::{AtPath, FileError};
use crate::config::Config;
use crate::keyspace::{Body, Record, Records};
use crate::types::Type;

pub struct SavedKey<'a> {
    pub db: usize,
    pub name: &'a [u8],
    pub type_name: &'static str,
    /// What the name and the value take in memory.
    pub bytes: usize,
    /// In Unix milliseconds.
    pub deadline: Option<u64>,
}

/// Shows `visit` every key of an RDB file, expired or not. It holds one batch of keys at a time.
pub fn survey<E: From<FileError>>(
    path: &Path,
    mut visit: impl FnMut(SavedKey) -> Result<(), E>,
) -> Result<(), E> {
    let config = Config { databases: usize::MAX, ..Config::default() };
    let file = RealDisk::default().open(path, Access::Read).at(path)?;
    let (mut reader, mut batch) = (Reader::new(path, &*file, &config)?, Records::default());
    loop {
        let piece = reader.next(&mut batch)?;
        for Record { label, key, body } in batch.iter() {
            let (of, bytes) = match body {
                Body::String(bytes) => (Type::String, bytes.len()),
                Body::Value(value) => (
                    value.type_of(),
                    value.packed().map_or_else(|| value.heap_bytes(), |(_, bytes)| bytes.len()),
                ),
            };
            visit(SavedKey {
                db: label.db,
                name: key,
                type_name: of.name(),
                bytes: key.len() + bytes,
                deadline: label.deadline,
            })?;
        }
        batch.clear();
        if let Piece::End(_) = piece {
            return Ok(());
        }
    }
}
