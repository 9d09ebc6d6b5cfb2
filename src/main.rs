//! The `larder` program.

mod cli;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::allocator::set_up();
    cli::run().unwrap_or_else(|error| {
        eprintln!("larder: {error:#}");
        ExitCode::FAILURE
    })
}
