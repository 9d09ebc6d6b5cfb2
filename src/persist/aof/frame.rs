//! The lines that Larder adds to an AOF. They start with `#`, so Redis and Valkey skip them.
//!
//! A batch of whole units follows `#B<length><checksum><check>`, in 12, 8 and 4 hex digits. The
//! check covers the line itself, so a damaged length is never mistaken for a file cut short.

use crc_fast::crc32_iscsi;

use crate::keyspace::Journal;

pub const HEADER_SIZE: usize = Journal::HEADROOM;
pub const BATCH_TAG: &[u8] = b"#B";
/// Written over a header's tag, this leaves a plain comment and commands without a checksum.
pub const VOID_TAG: &[u8] = b"#-";

pub struct Header {
    pub length: u64,
    checksum: u32,
}

impl Header {
    pub fn of(batch: &[u8]) -> Self {
        Self { length: batch.len() as u64, checksum: crc32_iscsi(batch) }
    }

    pub fn matches(&self, batch: &[u8]) -> bool {
        self.checksum == crc32_iscsi(batch)
    }

    pub fn to_line(&self) -> [u8; HEADER_SIZE] {
        let mut line = *b"#B000000000000000000000000\r\n";
        write_hex(self.length, &mut line[2..14]);
        write_hex(self.checksum.into(), &mut line[14..22]);
        write_hex(crc32_iscsi(&line[..22]).into(), &mut line[22..26]);
        line
    }

    pub fn parse(line: &[u8]) -> Option<Self> {
        let hex = |range| u64::from_str_radix(str::from_utf8(line.get(range)?).ok()?, 16).ok();
        let header = Self { length: hex(2..14)?, checksum: hex(14..22)? as u32 };
        (header.to_line() == line).then_some(header)
    }
}

fn write_hex(number: u64, digits: &mut [u8]) {
    for (place, digit) in digits.iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize & 15];
    }
}
