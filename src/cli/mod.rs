//! The command line.

pub mod allocator;
#[cfg(feature = "bench")]
mod bench;
mod check;
mod daemon;
mod exec;
mod inspect;
mod serve;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

/// A Redis-compatible in-memory server.
#[derive(Parser)]
#[command(
    name = "larder",
    args_conflicts_with_subcommands = true,
    after_long_help = larder::config::directives_help(),
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the version
    #[arg(short, long)]
    version: bool,
    #[command(flatten)]
    serve: ServeArguments,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server (the default)
    #[command(after_long_help = larder::config::directives_help())]
    Serve(ServeArguments),
    /// Run a command with a throwaway server in test mode
    Exec(exec::Exec),
    /// Verify an RDB file or an AOF, and repair an AOF
    Check(check::Check),
    /// Audit the keys of an RDB file: sizes, prefixes and deadlines
    Inspect(inspect::Inspect),
    /// Measure Larder, alone or beside other servers
    #[cfg(feature = "bench")]
    #[command(subcommand)]
    Bench(bench::Bench),
}

#[derive(Args)]
struct ServeArguments {
    /// As for redis-server: a redis.conf or `-` for standard input, then `--directive value ...`
    #[arg(value_name = "CONFIGURATION", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run() -> anyhow::Result<ExitCode> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    // Building clap's tree and help would be a noticeable part of a server's start.
    if arguments.first().is_some_and(|first| {
        first.as_encoded_bytes().starts_with(b"--")
            && !["--", "--help", "--version"].iter().any(|it| first == it)
    }) {
        return serve::run(&arguments);
    }
    let cli = Cli::parse();
    if cli.version {
        // Harnesses that spawn redis-server take the first dotted number for Redis's version.
        let (redis, larder, bits) = (larder::REDIS_VERSION, env!("CARGO_PKG_VERSION"), usize::BITS);
        println!("Larder server v={redis} larder={larder} malloc=mimalloc bits={bits}");
        return Ok(ExitCode::SUCCESS);
    }
    match cli.command.unwrap_or(Command::Serve(cli.serve)) {
        Command::Serve(ServeArguments { arguments }) => serve::run(&arguments),
        Command::Exec(exec) => exec.run(),
        Command::Inspect(inspect) => inspect.run().map(|()| ExitCode::SUCCESS),
        Command::Check(check) => Ok(check.run()),
        #[cfg(feature = "bench")]
        Command::Bench(bench) => bench.run().map(|()| ExitCode::SUCCESS),
    }
}
