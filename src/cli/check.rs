//! `larder check`.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Check {
    /// An RDB file, an AOF file, a manifest, an AOF's folder, or a server's `dir`
    path: PathBuf,
    /// Cut an AOF back to its last whole unit, keeping a backup
    #[arg(long)]
    fix: bool,
}

impl Check {
    pub fn run(self) -> ExitCode {
        let findings = larder::check(&self.path, self.fix);
        findings.lines.iter().for_each(|line| println!("{line}"));
        if findings.is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
