//! Puts batches at the end of one incremental file: framed, stamped and, if it pays, before padding.

use std::io;

use super::frame::{HEADER_SIZE, Header};
use super::padding;
use crate::persist::disk::{DiskFile, File};

const MAX_SPARE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Writer {
    pub file: Option<File>,
    pub size: u64,
    /// A batch that is yet to be written, and the journal's offset at its end.
    pub batch: Vec<u8>,
    pub batch_end: u64,
    stamped_second: u64,
    /// Where the file ends, if padding follows `size`.
    padded_size: Option<u64>,
    /// Bytes of small batches in a row, each synced before the next.
    streak: usize,
}

impl Writer {
    /// Goes on after the `size` bytes that `file` has, from offset `batch_end` of the journal.
    pub fn new(file: Option<File>, size: u64, batch_end: u64) -> Self {
        Self { file, size, batch_end, ..Self::default() }
    }

    pub fn frame_batch(&mut self, second: u64) {
        let Some((header, commands)) = self.batch.split_first_chunk_mut::<HEADER_SIZE>() else {
            return;
        };
        *header = Header::of(commands).to_line();
        if second > self.stamped_second {
            self.stamped_second = second;
            self.batch.splice(..0, format!("#TS:{second}\r\n").into_bytes());
        }
    }

    /// Makes sure that padding reaches past the batch or, if it does not qualify, that none is left.
    /// A log that is idle, or that ends, has an empty batch.
    fn adjust_padding(&mut self, file: &dyn DiskFile, may_pad: bool) -> io::Result<()> {
        let qualifies = may_pad
            && (1..padding::MAX_BATCH - padding::ODD_LINE.len()).contains(&self.batch.len());
        self.streak = if qualifies {
            self.streak.saturating_add(self.batch.len().min(padding::MAX_CREDIT))
        } else {
            0
        };
        if self.streak < padding::STEP {
            if self.padded_size.is_some() {
                file.truncate(self.size).and_then(|()| file.sync())?;
                self.padded_size = None;
            }
            return Ok(());
        }
        if (self.size + self.batch.len() as u64) % 2 == 1 {
            self.batch.extend_from_slice(padding::ODD_LINE);
        }
        let end = self.size + self.batch.len() as u64;
        if self.padded_size.is_none_or(|size| size <= end + padding::MAX_BATCH as u64) {
            let from = self.padded_size.unwrap_or(end);
            self.padded_size = Some(from + padding::STEP as u64);
            file.write_at(from, &padding::LINE.repeat(padding::STEP / padding::LINE.len()))?;
        }
        Ok(())
    }

    /// A batch that fails is kept, and later written again over whatever part of it got through.
    pub fn write_batch(&mut self, may_pad: bool) -> io::Result<()> {
        if let Some(file) = self.file.clone() {
            self.adjust_padding(&*file, may_pad)?;
            if !self.batch.is_empty() {
                file.write_at(self.size, &self.batch)?;
                self.size += self.batch.len() as u64;
            }
        }
        self.batch.clear();
        self.batch.shrink_to(MAX_SPARE_BYTES);
        Ok(())
    }
}
