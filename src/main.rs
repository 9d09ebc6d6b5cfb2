//! The `larder` program.

mod cli;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long mimalloc keeps a free page for reuse. Its default keeps a finished load's scraps for seconds.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 50;

fn main() -> ExitCode {
    // SAFETY: no other thread is running yet to read the option.
    unsafe {
        libmimalloc_sys::mi_option_set_default(
            libmimalloc_sys::mi_option_purge_delay,
            PURGE_DELAY_MILLIS,
        )
    };
    // mimalloc has forbidden huge pages to this process and its children. The server picks its own.
    larder::allow_huge_pages(true);
    cli::run().unwrap_or_else(|error| {
        eprintln!("larder: {error:#}");
        ExitCode::FAILURE
    })
}
