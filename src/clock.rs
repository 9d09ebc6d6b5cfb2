//! The one source of wall-clock time.

use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Default)]
pub struct Clock {}

impl Clock {
    #[inline]
    pub fn unix_micros(&self) -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
    }

    #[inline]
    pub fn unix_millis(&self) -> u64 {
        self.unix_micros() / 1000
    }
}
