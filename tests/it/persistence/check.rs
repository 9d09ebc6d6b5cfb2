//! `larder check`.

use super::*;

fn check(dir: &Path, arguments: &str) -> (bool, String) {
    let output = Command::new(LARDER)
        .arg("check")
        .args(arguments.split(' '))
        .current_dir(dir)
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

fn damage(path: &Path) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(6).position(|word| word == b"second").unwrap();
    bytes[at] ^= 1;
    fs::write(path, &bytes).unwrap();
    bytes
}

#[test]
fn it_finds_damage_and_fixes_an_aof_with_a_backup() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, log) = (folder.path(), folder.path().join("appendonlydir/appendonly.aof.1.incr.aof"));
    let mut server = Process::start(LARDER, dir, AOF);
    server.run("SET a first\nSET b second\nSET c third\nSAVE");
    assert!(check(dir, "appendonlydir --fix").1.contains("in use"));
    drop(server);
    let (is_sound, report) = check(dir, ".");
    assert!(is_sound && report.contains("3 keys") && report.contains("4 commands"), "{report}");

    damage(&dir.join("dump.rdb"));
    assert!(
        matches!(check(dir, "dump.rdb --fix"), (false, report) if report.contains("fails its checksum"))
    );
    fs::remove_file(dir.join("dump.rdb")).unwrap();

    let damaged = damage(&log);
    assert!(matches!(check(dir, "appendonlydir"), (false, report) if report.contains("offset 82")));
    assert_eq!(fs::read(&log).unwrap(), damaged);
    assert!(
        matches!(check(dir, "appendonlydir --fix"), (true, report) if report.contains("Dropped the last 119 bytes"))
    );
    assert_eq!(fs::read(log.with_added_extension("backup")).unwrap(), damaged);
    assert_eq!(Process::start(LARDER, dir, AOF).content(), "0 a string -1 \"first\"\n");
}
