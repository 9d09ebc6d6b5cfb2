//! The list of files that make up a multi-part AOF.

use std::path::Path;

use crate::persist::FileError;

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Part {
    pub name: String,
    pub sequence: u64,
}

#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Manifest {
    pub base: Option<Part>,
    pub increments: Vec<Part>,
    /// Files that a rewrite has replaced, and that only wait to be deleted.
    pub history: Vec<Part>,
}

impl Manifest {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, FileError> {
        let mut manifest = Self::default();
        let mut offset = 0;
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
            if !text.is_empty() && !text.starts_with(b"#") {
                manifest.add(text).map_err(|problem| FileError::damaged(path, offset, problem))?;
            }
            offset += line.len() as u64;
        }
        if manifest.parts().next().is_none() {
            return Err(FileError::damaged(path, 0, "the manifest names no file to load"));
        }
        Ok(manifest)
    }

    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = larder_resp::split_words(line).ok_or("a line has unbalanced quotes")?;
        let (pairs, []) = words.as_chunks::<2>() else { return Err("a word lacks its value") };
        let value = |wanted: &str| {
            let pair = pairs.iter().find(|[name, _]| name.eq_ignore_ascii_case(wanted.as_bytes()));
            pair.and_then(|[_, value]| str::from_utf8(value).ok())
                .ok_or("a line lacks its file, seq or type")
        };
        let name = value("file")?;
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err("a file is named by a path");
        }
        if self.parts().chain(&self.history).any(|part| part.name == name) {
            return Err("a file is named twice");
        }
        let sequence: u32 = value("seq")?.parse().map_err(|_| "a seq is not a number")?;
        let part = Part { name: name.into(), sequence: sequence.into() };
        match value("type")? {
            "b" | "B" if self.base.is_some() => return Err("there are two base files"),
            "b" | "B" => self.base = Some(part),
            "i" | "I" if part.sequence < self.next_increment() => {
                return Err("the incremental files are out of order");
            }
            "i" | "I" => self.increments.push(part),
            "h" | "H" => self.history.push(part),
            _ => return Err("a type is not b, i or h"),
        }
        Ok(())
    }

    /// The files to load, in order.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    pub fn next_base(&self) -> u64 {
        self.base.as_ref().map_or(1, |base| base.sequence + 1)
    }

    pub fn next_increment(&self) -> u64 {
        self.increments.last().map_or(1, |last| last.sequence + 1)
    }

    pub fn to_text(&self) -> String {
        let kinds = [('b', self.base.as_slice()), ('h', &self.history), ('i', &self.increments)];
        let lines = kinds.into_iter().flat_map(|(kind, parts)| {
            parts.iter().map(move |Part { name, sequence }| {
                let escaped = name.as_bytes().escape_ascii().to_string().replace("\\'", "'");
                let quote = if escaped != *name || name.contains([' ', '\'']) { "\"" } else { "" };
                format!("file {quote}{escaped}{quote} seq {sequence} type {kind}\n")
            })
        });
        lines.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Manifest, String> {
        Manifest::parse(Path::new("m"), text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn order_comments_and_unknown_pairs_do_not_matter() {
        let plain = "file a seq 1 type b\nfile \"b c\\xc3\\xa9\" seq 2 type i\n";
        let edited =
            "\u{feff}# note\r\ntype b seq 1 file a\r\n\r\nfile 'b cé' seq 2 type i startoffset 0";
        assert_eq!(parse(edited), parse(plain));
        assert_eq!(parse(plain).unwrap().to_text(), plain);
    }

    #[test]
    fn a_faulty_manifest_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "names no file"),
            ("file a seq 1\n", "lacks its file, seq or type"),
            ("file a seq 1 type\n", "lacks its value"),
            ("file ../a seq 1 type b\n", "by a path"),
            ("file a seq 1 type b\nfile b seq 2 type b\n", "offset 20: there are two base"),
            ("file a seq 2 type i\nfile b seq 1 type i\n", "out of order"),
            ("file a seq 1 type h\nfile a seq 1 type i\n", "named twice"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
