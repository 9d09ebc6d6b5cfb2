//! A real Redis for one test. The integration tests include this file too.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A server process on loopback, with a folder of its own. It ends when dropped.
pub struct Oracle {
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

impl Oracle {
    pub fn start(program: &OsStr, directives: &[(&str, &str)]) -> Oracle {
        // Another test may take the port between our choosing it and the server's binding it.
        (0..5)
            .find_map(|_| Oracle::try_start(program, directives))
            .unwrap_or_else(|| panic!("{program:?} did not start with {directives:?}"))
    }

    fn try_start(program: &OsStr, directives: &[(&str, &str)]) -> Option<Oracle> {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut process = Command::new(program)
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(
                directives
                    .iter()
                    .flat_map(|(name, value)| [format!("--{name}"), value.to_string()]),
            )
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
        let log = BufReader::new(process.stdout.take().unwrap());
        let oracle = Oracle { port, process, _folder: folder };
        // The pipe closes after this; Redis ignores a log that it cannot write.
        let mut lines = log.lines().map_while(Result::ok);
        lines.any(|line| line.contains("Ready to accept connections")).then_some(oracle)
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
