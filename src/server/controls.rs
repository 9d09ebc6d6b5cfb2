//! The controls of test mode, as methods.

use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Server;
use crate::clock::Move;
use crate::commands::{CommandError, Context, Fault, check_test_mode};

const POLLING_INTERVAL: Duration = Duration::from_micros(100);

/// Why a control was refused, in the words of the `CLOCK` or `FAULT` command.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ControlError(String);

fn refused(error: CommandError) -> ControlError {
    ControlError(String::from_utf8_lossy(error.text()).into_owned())
}

fn whole_millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Server {
    /// Stops the server's clock.
    pub fn freeze_clock(&self) -> Result<(), ControlError> {
        self.move_clock(Move::Freeze)
    }

    /// Lets the clock run on from where it stands.
    pub fn resume_clock(&self) -> Result<(), ControlError> {
        self.move_clock(Move::Resume)
    }

    /// Moves the clock forward by whole milliseconds. When this returns, due keys have expired,
    /// their notifications are out and timed-out clients are released. As in Redis, a key lives
    /// through the millisecond of its deadline.
    pub fn advance_clock(&self, duration: Duration) -> Result<(), ControlError> {
        self.move_clock(Move::Advance(whole_millis(duration)))
    }

    /// Moves the clock forward or back, with the effects of [`advance_clock`](Self::advance_clock).
    pub fn set_clock(&self, time: SystemTime) -> Result<(), ControlError> {
        let since = time
            .duration_since(UNIX_EPOCH)
            .map_err(|_| ControlError("ERR the clock cannot go before 1970".into()))?;
        self.move_clock(Move::Set(whole_millis(since)))
    }

    fn move_clock(&self, change: Move) -> Result<(), ControlError> {
        check_test_mode(&self.instance.config()).map_err(refused)?;
        let mut aftermath = Context::new(&self.instance).move_clock(change).map_err(refused)?;
        while !aftermath.is_over(&self.instance) {
            sleep(POLLING_INTERVAL);
        }
        Ok(())
    }

    /// Adds a fault. A request is struck by the oldest one that matches it.
    pub fn add_fault(&self, fault: Fault) -> Result<(), ControlError> {
        check_test_mode(&self.instance.config()).map_err(refused)?;
        self.instance.add_fault(fault).map_err(refused)
    }

    /// The faults, oldest first, each with the times that it has left.
    pub fn faults(&self) -> Vec<Fault> {
        self.instance.faults.list()
    }

    /// Removes every fault.
    pub fn clear_faults(&self) {
        self.instance.clear_faults();
    }
}
