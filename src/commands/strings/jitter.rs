//! The `JITTER` option, which keeps keys that are stored together from expiring together.

use crate::commands::prelude::*;

#[derive(Clone, Copy)]
pub struct Jitter {
    percent: u64,
}

impl Jitter {
    pub fn parse(args: &mut Args) -> Outcome<Self> {
        let word = args.bytes()?;
        match larder_resp::parse_int(word) {
            Some(percent @ 0..=100) => Ok(Self { percent: percent as u64 }),
            _ => Err(error("ERR JITTER must be a whole percentage from 0 to 100")),
        }
    }

    /// Puts a future deadline off by up to this share of the time until it.
    pub fn delay(self, cx: &mut Context, deadline: u64) -> u64 {
        let most = u128::from(deadline - cx.db.now()) * u128::from(self.percent) / 100;
        (deadline + cx.db.random.u64(..=most as u64)).min(i64::MAX as u64)
    }
}
