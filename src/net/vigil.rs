//! Staying awake for a moment between requests that come in quick succession.
//!
//! Waking a sleeping worker costs the sender, on a virtual machine, about as much as a whole
//! request. A worker that outruns clients which do not pipeline would thus slow them down.

use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(30);

/// A watch in vain outweighs this many that were not, so watching goes on only while most pay off.
const PENALTY: u8 = 4;
const MAX_CREDIT: u8 = 32;

/// How many chances to watch are then passed over.
const PAUSE: u16 = 500;

#[derive(Default)]
pub(super) struct Vigil {
    credit: u8,
    pause: u16,
}

impl Vigil {
    /// Calls `finds_work` until it does or a moment has passed, unless that has lately been in vain.
    pub fn keep(&mut self, mut finds_work: impl FnMut() -> bool) {
        if let Some(left) = self.pause.checked_sub(1) {
            self.pause = left;
            return;
        }
        let started = Instant::now();
        while !finds_work() {
            if started.elapsed() > LONGEST {
                self.pause = if self.credit < PENALTY { PAUSE } else { 0 };
                self.credit = self.credit.saturating_sub(PENALTY);
                return;
            }
        }
        self.credit = MAX_CREDIT.min(self.credit + 1);
    }
}

#[test]
fn a_worker_whose_watches_are_in_vain_seldom_keeps_one() {
    let mut vigil = Vigil::default();
    let mut count_watches = |has_work| {
        let watches = |_: &usize| {
            let mut has_looked = false;
            vigil.keep(|| {
                has_looked = true;
                has_work
            });
            has_looked
        };
        (0..2000).filter(watches).count()
    };
    assert_eq!(count_watches(true), 2000);
    assert!(count_watches(false) < 20);
    assert!(count_watches(true) >= 1500);
}
