//! The one source of wall-clock time.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

/// The latest time that a test may set, in Unix milliseconds. Field deadlines end there.
const LATEST_MILLIS: u64 = (1 << 46) - 1;

/// The system's time, unless a test has moved it. Clones tell the same time.
#[derive(Clone, Default)]
pub struct Clock {
    /// `None` outside test mode.
    setting: Option<Arc<Mutex<Setting>>>,
}

/// In microseconds.
#[derive(Clone, Copy)]
enum Setting {
    Running { ahead_by: i64 },
    Frozen { at: u64 },
}

/// What a test can do to the clock. Times are in milliseconds.
#[derive(Clone, Copy)]
pub enum Move {
    Freeze,
    Resume,
    Advance(u64),
    Set(u64),
}

/// The move would take the clock past its latest time.
pub struct OutOfRange;

#[inline]
fn system_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

impl Setting {
    fn micros(self, system: u64) -> u64 {
        match self {
            Self::Running { ahead_by } => system.saturating_add_signed(ahead_by),
            Self::Frozen { at } => at,
        }
    }
}

impl Clock {
    pub fn new(is_movable: bool) -> Self {
        Self { setting: is_movable.then(|| Arc::new(Setting::Running { ahead_by: 0 }.into())) }
    }

    /// Gives the time to `publish`. No move comes between the two, so a reading from before a move
    /// is never published after it.
    #[inline]
    pub fn with_unix_micros<R>(&self, publish: impl FnOnce(u64) -> R) -> R {
        let setting = self.setting.as_ref().map(|setting| setting.lock());
        let system = system_micros();
        publish(setting.as_ref().map_or(system, |setting| setting.micros(system)))
    }

    #[inline]
    pub fn unix_micros(&self) -> u64 {
        self.with_unix_micros(|micros| micros)
    }

    #[inline]
    pub fn unix_millis(&self) -> u64 {
        self.unix_micros() / 1000
    }

    /// A clock that is not movable stays as it is.
    pub fn apply(&self, change: Move) -> Result<(), OutOfRange> {
        let Some(mut setting) = self.setting.as_ref().map(|setting| setting.lock()) else {
            return Ok(());
        };
        let system = system_micros();
        let (now, was_frozen) =
            (setting.micros(system), matches!(*setting, Setting::Frozen { .. }));
        let checked =
            |micros: u64| (micros / 1000 <= LATEST_MILLIS).then_some(micros).ok_or(OutOfRange);
        let (at, is_frozen) = match change {
            Move::Freeze => (now, true),
            Move::Resume => (now, false),
            Move::Advance(millis) => {
                (checked(now.saturating_add(millis.saturating_mul(1000)))?, was_frozen)
            }
            Move::Set(millis) => (checked(millis.saturating_mul(1000))?, was_frozen),
        };
        *setting = match is_frozen {
            true => Setting::Frozen { at },
            false => Setting::Running { ahead_by: at as i64 - system as i64 },
        };
        Ok(())
    }
}
