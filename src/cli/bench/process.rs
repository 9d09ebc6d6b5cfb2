//! A server under test.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use larder_resp::{Client, Value};

use super::machine::{self, Cores};
use super::wire::free_address;

/// How long a server may take to start, or to answer.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A server binary that takes redis-server's arguments.
pub struct Program {
    pub name: String,
    path: PathBuf,
}

impl Program {
    /// This Larder first, then each of `others` that is a different file.
    pub fn this_and(others: &[PathBuf]) -> Result<Vec<Program>> {
        let this = std::env::current_exe()?.canonicalize()?;
        let mut programs = vec![Program { name: "larder".into(), path: this.clone() }];
        for path in others.iter().filter(|path| path.canonicalize().ok().as_ref() != Some(&this)) {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let mut name = file.trim_end_matches("-server").to_owned();
            if programs.iter().any(|program| program.name == name) {
                name = path.display().to_string();
            }
            programs.push(Program { name, path: path.clone() });
        }
        Ok(programs)
    }

    /// Starts it with its files in `dir`, and waits until it serves data. Persistence is off unless
    /// `directives` turn it on. The calling thread is left on the client's core.
    pub fn start(&self, dir: &Path, directives: &[(&str, &str)], cores: &Cores) -> Result<Process> {
        let address = free_address()?;
        let log_path = dir.join(format!("{}.log", address.port()));
        let log = File::create(&log_path)?;
        let mut command = Command::new(&self.path);
        command
            .args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""])
            .args(["--io-threads", &cores.server.len().max(1).to_string(), "--dir"])
            .arg(dir)
            .args(
                directives
                    .iter()
                    .flat_map(|(name, value)| [format!("--{name}"), value.to_string()]),
            )
            .stdout(log.try_clone()?)
            .stderr(log);
        machine::pin_to(&cores.server);
        let started = Instant::now();
        let child = command.spawn();
        machine::pin_to(&cores.client);
        let child = child.with_context(|| format!("cannot run {}", self.path.display()))?;

        let mut process = Process { address, started, child };
        while process.call(&["DBSIZE"]).is_err() {
            if process.child.try_wait()?.is_some() || started.elapsed() > PATIENCE {
                bail!("{} did not start:\n{}", self.name, fs::read_to_string(log_path)?);
            }
            sleep(Duration::from_micros(100));
        }
        Ok(process)
    }
}

/// A running server. Dropping it is `kill -9`.
pub struct Process {
    pub address: SocketAddr,
    pub started: Instant,
    child: Child,
}

impl Process {
    pub fn connect(&self) -> Result<Client> {
        let mut client = Client::connect(self.address)?;
        client.stream().set_read_timeout(Some(PATIENCE))?;
        Ok(client)
    }

    /// Runs one command on a connection of its own. An error reply is an error.
    pub fn call(&self, words: &[&str]) -> Result<Value> {
        match self.connect()?.call(words)? {
            error @ Value::Error(_) => bail!("{} gave {error}", words[0]),
            reply => Ok(reply),
        }
    }

    /// A field of `INFO` that is a number.
    fn figure(&self, section: &str, field: &str) -> Result<u64> {
        let report = self.call(&["INFO", section])?;
        let mut lines = report.as_str().unwrap_or_default().lines();
        let text = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(text.with_context(|| format!("INFO lacks {field}"))?.parse()?)
    }

    pub fn used_bytes(&self) -> Result<u64> {
        self.figure("memory", "used_memory")
    }

    /// Whether a snapshot or a rewrite is under way.
    pub fn is_saving(&self) -> Result<bool> {
        let is_running = |job| anyhow::Ok(self.figure("persistence", job)? > 0);
        Ok(is_running("rdb_bgsave_in_progress")? || is_running("aof_rewrite_in_progress")?)
    }

    /// Waits until the server has been nearly idle for longer than its timer's period.
    pub fn await_rest(&self) {
        const WATCHED: Duration = Duration::from_millis(110);
        for _ in 0..PATIENCE.as_millis() / WATCHED.as_millis() {
            let before = self.cpu_time();
            sleep(WATCHED);
            if self.cpu_time() <= before.map(|before| before + WATCHED / 20) {
                return;
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        machine::cpu_time(self.child.id())
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        machine::resident_bytes(self.child.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
