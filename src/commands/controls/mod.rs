//! The controls of test mode: `CLOCK` and `FAULT`.

mod clock;
mod fault;
mod faults;

pub use fault::Fault;
pub use faults::Faults;

use super::Listed;
use super::prelude::*;
use crate::config::Config;

const GROUP: &str = "testing";

/// Time stands still in a transaction or script, so neither may hold a control.
const FLAGS: Flags = ADMIN | NO_SCRIPT | NO_MULTI | LOADING | STALE | EXTRA;

pub const FAMILY: Family =
    Family { group: GROUP, categories: 0, commands: &[clock::COMMAND, faults::COMMAND] };

/// Neither a pause nor a fault holds a control back, since it may be the only way to end them.
pub(super) fn is_control(command: &Listed) -> bool {
    command.group == GROUP
}

pub fn check_test_mode(config: &Config) -> Outcome {
    match config.test_mode {
        true => Ok(()),
        false => {
            Err(error("ERR CLOCK and FAULT need a server that was started with test-mode yes"))
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::larder_transcript;

    #[test]
    fn controls_are_refused_outside_test_mode() {
        larder_transcript(
            "
            config test-mode no
            CLOCK FREEZE             => (error) ERR *test-mode yes
            FAULT DROP               => (error) ERR *test-mode yes
            CONFIG SET test-mode yes => (error) ERR *immutable*
            ",
        );
    }

    #[test]
    fn controls_are_refused_in_transactions_and_scripts() {
        larder_transcript(
            r#"
            EVAL "return redis.call('CLOCK', 'FREEZE')" 0 => (error) ERR *not allowed from script*
            MULTI                                         => OK
            CLOCK ADVANCE 1                               => (error) ERR *inside a transaction
            "#,
        );
    }
}
