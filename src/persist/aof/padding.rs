//! Comment lines written ahead of a busy `always` log.
//!
//! Syncing bytes that overwrite others skips the file system's own journal, and so is quicker than
//! syncing bytes that extend a file. Zeros would do as well, but Redis refuses a file that ends in
//! them. The price is that a power cut may keep any of a batch's sectors and lose the others, so
//! only one small batch at a time is ever unsynced over padding.

/// Always starts at an even offset, and so never straddles a sector.
pub const LINE: &[u8] = b"#\n";
/// Brings a batch's end to an even offset.
pub const ODD_LINE: &[u8] = b"#\r\n";
/// The largest batch that is written over padding.
pub const MAX_BATCH: usize = 16 << 10;
/// How much is added at a time, and how many bytes of small batches in a row call for it.
pub const STEP: usize = 256 << 10;
/// The most that one batch counts for, so that batches near the limit do not keep switching it.
pub const MAX_CREDIT: usize = 2 << 10;
const SECTOR: usize = 512;

/// Whether a whole sector of these bytes is still padding.
pub fn has_hole(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, &LINE.repeat(SECTOR / LINE.len())).is_some()
}
