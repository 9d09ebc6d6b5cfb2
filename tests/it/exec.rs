//! `larder exec`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use larder_resp::Client;

fn exec(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_larder"));
    command.arg("exec").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap()
}

#[test]
fn the_command_gets_a_server_in_test_mode_that_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let script = "echo $REDIS_URL $REDIS_HOST:$REDIS_PORT; read line; exit 7";
    let mut command = exec(&["--appendonly", "yes", "--", "sh", "-c", script]);
    let mut child = command.current_dir(&folder).env("TMPDIR", folder.path()).spawn().unwrap();
    let line = first_line(&mut child);
    let (url, address) = line.split_once(' ').unwrap();
    assert_eq!(url, format!("redis://{address}"));
    let mut client = Client::connect(address).unwrap();
    for words in [&["CLOCK", "FREEZE"][..], &["SET", "key", "v"], &["SAVE"]] {
        assert_eq!(client.call(words).unwrap().to_string(), "OK");
    }
    // Waiting closes the command's input, which ends it.
    assert_eq!(child.wait().unwrap().code(), Some(7));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn signals_are_passed_on() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let mut child = exec(&["--", "sh", "-c", "echo ready; exec sleep 60"]).spawn().unwrap();
        assert_eq!(first_line(&mut child), "ready");
        // SAFETY: the id is that of our child, which has not been waited for.
        assert_eq!(unsafe { libc::kill(child.id().cast_signed(), signal) }, 0);
        assert_eq!(child.wait().unwrap().code(), Some(128 + signal));
    }
}

#[test]
fn the_command_keeps_its_own_dashes() {
    for directives in [&[][..], &["--save", ""]] {
        let output = exec(directives).args(["--", "echo", "--help", "--", "x"]).output().unwrap();
        assert_eq!(output.stdout, b"--help -- x\n");
    }
}

#[test]
fn the_command_keeps_its_limit_on_open_files() {
    let script = "ulimit -Sn 200; exec \"$0\" exec -- sh -c 'ulimit -Sn'";
    let output = Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_larder")]).output();
    assert_eq!(output.unwrap().stdout, b"200\n");
}

#[test]
fn mistakes_are_named() {
    for (arguments, code, cause) in [
        (&["--", "/no/such/program"][..], 127, "/no/such/program"),
        (&["--hz", "5", "true"], 1, "-- COMMAND"),
        (&["--maxclient", "5", "--", "true"], 1, "'maxclients'"),
    ] {
        let output = exec(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(String::from_utf8(output.stderr).unwrap().contains(cause), "{arguments:?}");
    }
}
