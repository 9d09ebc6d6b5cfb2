//! The text files that people edit: redis.conf and the file of users.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use larder_resp::split_words;

/// Reads text without its byte order mark. UTF-16 becomes UTF-8, and other bytes stay as they are.
pub fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
        .read_to_end(&mut text)?;
    if text.contains(&0) {
        return Err(io::Error::other("holds NUL bytes; save it as UTF-8"));
    }
    Ok(text)
}

/// The lines of a text, without their ends: LF, CRLF or CR.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .flat_map(|line| line.trim_suffix(b"\r").split(|&byte| byte == b'\r'))
}

/// The words of a line: none for a comment, and `None` if its quotes do not balance.
pub(super) fn line_words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    match line.trim_ascii() {
        [b'#', ..] => Some(Vec::new()),
        line => split_words(line),
    }
}

/// Atomically replaces a file, which may be missing, with what `rewrite` makes of its text.
pub fn replace_file(path: &Path, rewrite: impl FnOnce(&[u8]) -> Vec<u8>) -> io::Result<()> {
    // Follow a symbolic link instead of replacing it.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    let old = match File::open(&path).and_then(read_text) {
        Ok(old) => {
            file.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
            old
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(error),
    };
    file.write_all(&rewrite(&old))?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}
