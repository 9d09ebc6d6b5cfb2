//! The `larder` program. Servers here listen on a Unix socket, so no test needs a free port.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use larder_resp::Client;

use crate::persistence::{LARDER, Process};

fn larder(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_larder"));
    command.current_dir(folder);
    command
}

const ON_A_SOCKET: [&str; 6] = ["--port", "0", "--unixsocket", "socket", "--save", ""];

/// Ends the process even if the test fails.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_version_starts_with_that_of_redis() {
    let output = larder(Path::new(".")).arg("--version").output().unwrap();
    assert!(output.status.success());
    assert!(output.stdout.starts_with(b"Larder server v=8.8.0 "));
}

#[test]
fn a_bad_file_stops_the_start_and_names_the_line() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.conf"), "port 0\nmaxclient 1").unwrap();
    let output = larder(folder.path()).arg("a.conf").output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(error.contains("a.conf, line 2") && error.contains("'maxclients'"), "{error}");
}

#[test]
fn it_tells_the_log_and_systemd_when_ready_and_stops_on_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let mut command = larder(folder.path());
    command
        .args(ON_A_SOCKET)
        .args(["--supervised", "systemd"])
        .env("NOTIFY_SOCKET", folder.path().join("notify"));
    let mut server = Running(command.stdout(Stdio::piped()).spawn().unwrap());

    let mut log = BufReader::new(server.0.stdout.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("* Ready to accept connections")));
    let mut state = [0; 256];
    let len = systemd.recv(&mut state).unwrap();
    assert!(state[..len].ends_with(b"READY=1\n"));

    // SAFETY: the id is that of our child, which has not been waited for.
    assert_eq!(unsafe { libc::kill(server.0.id().cast_signed(), libc::SIGTERM) }, 0);
    assert!(server.0.wait().unwrap().success());
}

#[test]
fn a_daemon_serves_once_its_parent_exits_and_takes_its_pid_file_away() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--daemonize yes", "--pidfile pid", "--logfile log"];
    assert!(larder(folder.path()).args(ON_A_SOCKET).args(flags).status().unwrap().success());

    let read = |name| fs::read_to_string(folder.path().join(name));
    let mut client = Client::new(UnixStream::connect(folder.path().join("socket")).unwrap());
    let (pid, info) = (read("pid"), client.call(["INFO", "server"]));
    assert!(client.call(["SHUTDOWN"]).is_err());
    assert!(info.unwrap().to_string().contains(&format!("process_id:{}\\r", pid.unwrap().trim())));
    assert!(read("log").unwrap().contains("Ready to accept connections"));
    let asked = Instant::now();
    while read("pid").is_ok() {
        assert!(asked.elapsed() < Duration::from_secs(20));
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[cfg(all(feature = "bench", target_os = "linux"))]
#[test]
fn bench_startup_finds_that_dropped_servers_leave_no_file_open() {
    let options = "bench startup --json --rounds 1 --cycles 20 --at-once 5";
    let output = larder(Path::new(".")).args(options.split(' ')).output().unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(rows[0]["files_gained"], 0);
    assert_eq!(rows[1]["servers"], 5);
    assert!(rows[2]["idle_MB"].as_f64() > Some(0.0));
}

#[cfg(feature = "bench")]
#[test]
fn bench_compare_runs_every_workload() {
    let options = "bench compare --json --measure workloads,latency,latency-saving --keys 200 \
                   --clients 2 --rounds 1 --round-ms 1 --pipeline 2";
    let output = larder(Path::new(".")).args(options.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(rows.len() > 60 && rows.iter().all(|row| row["p50_us"].as_u64() > Some(0)));
}

#[cfg(feature = "bench")]
#[test]
fn bench_compare_reports_a_row_for_each_pipeline() {
    let options =
        "bench compare --json --keys 500 --clients 2 --rounds 1 --round-ms 5 --pipeline 1,4";
    let output = larder(Path::new(".")).args(options.split(' ')).output().unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(rows.iter().map(|row| &row["pipeline"]).collect::<Vec<_>>(), [1, 4]);
    assert!(rows.iter().all(|row| row["ops_per_second"].as_u64() > Some(0)));
}

#[test]
fn a_panic_ends_the_process_with_a_failure_and_no_save() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::start(LARDER, folder.path(), "--io-threads 4 --save 3600 1");
    server.run("MULTI\nSET half done\nDEBUG PANIC");
    assert!(server.client.call(["EXEC"]).is_err());
    assert_eq!(server.child.wait().unwrap().code(), Some(1));
    assert!(!folder.path().join("dump.rdb").exists());
}
