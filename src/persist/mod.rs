//! Redis's file formats, RDB and AOF, on a [`disk::Disk`] that tests can fail.

pub mod aof;
pub mod check;
pub mod disk;
mod error;
pub mod load;
mod position;
pub mod rdb;
pub mod survey;

pub use error::{AtPath, FileError};
pub use position::Position;
