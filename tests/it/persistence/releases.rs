//! Files that released versions wrote, in `tests/data/<version>`. They are never changed, and every
//! later version must open them. `UPDATE_TEST_DATA=1` adds those of a new version.

use super::content::assert_same;
use super::*;

fn write_files(dir: &Path) {
    fs::create_dir_all(dir).unwrap();
    let mut server = Process::start(LARDER, dir, "--appendonly yes --aof-timestamp-enabled yes");
    server.run(&(common_writes("base") + &newest_writes("base") + "BGREWRITEAOF"));
    server.await_jobs();
    server.run("MULTI\nSPOP base:set\nEXPIREAT base:list 4102444800\nEXEC\nSELECT 2\nXREADGROUP GROUP readers bob STREAMS base:stream >\nSAVE");
    fs::write(dir.join("content.txt"), server.content()).unwrap();
}

#[test]
fn the_files_of_every_release_open_whole() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    let current = data.join(env!("CARGO_PKG_VERSION"));
    if !current.exists() && std::env::var_os("UPDATE_TEST_DATA").is_some() {
        write_files(&current);
    }
    assert!(current.exists(), "add this version's files with UPDATE_TEST_DATA=1");
    for release in fs::read_dir(data).unwrap().map(|entry| entry.unwrap().path()) {
        for arguments in ["", AOF] {
            let folder = tempfile::tempdir().unwrap();
            copy_folder(&release, folder.path());
            let expected = fs::read_to_string(release.join("content.txt")).unwrap();
            assert_same(&Process::start(LARDER, folder.path(), arguments).content(), &expected);
        }
    }
}
