//! How plain values are written in a directive. Error texts are those of Redis.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A way to write values of type `T`.
pub(super) trait Syntax<T> {
    /// Whether a value is several words.
    const IS_LIST: bool = false;

    /// Changes `value` only on success.
    fn read(&self, text: &[u8], value: &mut T) -> Result<(), String>;
    fn show(&self, value: &T) -> Vec<u8>;
    fn describe(&self) -> String;
}

pub(super) const fn is_list<T, S: Syntax<T>>(_: &S) -> bool {
    S::IS_LIST
}

pub(super) const INT: i128 = i32::MAX as i128;
pub(super) const LONG: i128 = i64::MAX as i128;
pub(super) const UNSIGNED_LONG: i128 = u64::MAX as i128;

/// The words of a list value. The empty text has none.
pub(super) fn words(text: &[u8]) -> Vec<&[u8]> {
    if text.is_empty() { Vec::new() } else { text.split(|&byte| byte == b' ').collect() }
}

pub(super) fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// A count of bytes with an optional unit: `1k` is 1,000 and `1kb` is 1,024.
pub(super) fn size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    let unit: u64 = match &unit.to_ascii_lowercase()[..] {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"kb" => 1 << 10,
        b"m" => 1_000_000,
        b"mb" => 1 << 20,
        b"g" => 1_000_000_000,
        b"gb" => 1 << 30,
        _ => return None,
    };
    let count = if digits.is_empty() { 0 } else { number(digits).unwrap_or(u64::MAX) };
    Some(count.saturating_mul(unit))
}

fn within<T: TryFrom<i128>>(value: i128, min: i128, max: i128) -> Result<T, String> {
    let fitted = (min..=max).contains(&value).then(|| T::try_from(value).ok()).flatten();
    fitted.ok_or_else(|| format!("argument must be between {min} and {max} inclusive"))
}

pub(super) fn not_one_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!("argument(s) must be one of the following: {}", names.collect::<Vec<_>>().join(", "))
}

pub(super) struct YesNo;

impl Syntax<bool> for YesNo {
    fn read(&self, text: &[u8], value: &mut bool) -> Result<(), String> {
        *value = match &text.to_ascii_lowercase()[..] {
            b"yes" => true,
            b"no" => false,
            _ => return Err("argument must be 'yes' or 'no'".into()),
        };
        Ok(())
    }

    fn show(&self, value: &bool) -> Vec<u8> {
        if *value { "yes" } else { "no" }.into()
    }

    fn describe(&self) -> String {
        "yes, no".into()
    }
}

/// An integer between two bounds.
pub(super) struct Int(pub i128, pub i128);

impl<T: TryFrom<i128> + ToString> Syntax<T> for Int {
    fn read(&self, text: &[u8], value: &mut T) -> Result<(), String> {
        let parsed = number::<i64>(text)
            .filter(|parsed| parsed.to_string().as_bytes() == text)
            .ok_or("argument couldn't be parsed into an integer")?;
        *value = within(parsed.into(), self.0, self.1)?;
        Ok(())
    }

    fn show(&self, value: &T) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        match *self {
            Int(min, _) if min < -INT => "integer".into(),
            Int(min, INT..) => format!("{min} or more"),
            Int(min, max) => format!("{min} to {max}"),
        }
    }
}

/// A count that is moved into its bounds instead of being refused.
pub(super) struct Clamped(pub usize, pub usize);

impl Syntax<usize> for Clamped {
    fn read(&self, text: &[u8], value: &mut usize) -> Result<(), String> {
        Int(0, INT).read(text, value)?;
        *value = (*value).clamp(self.0, self.1);
        Ok(())
    }

    fn show(&self, value: &usize) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        format!("{} to {}", self.0, self.1)
    }
}

/// A [`size`] between two bounds.
pub(super) struct Size(pub i128, pub i128);

impl Syntax<usize> for Size {
    fn read(&self, text: &[u8], value: &mut usize) -> Result<(), String> {
        let bytes = size(text).ok_or("argument must be a memory value")?;
        *value = within(bytes.into(), self.0, self.1)?;
        Ok(())
    }

    fn show(&self, value: &usize) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        if self.0 > 0 { format!("size, {} or more", self.0) } else { "size".into() }
    }
}

/// File permissions in octal.
pub(super) struct Permissions;

impl Syntax<u32> for Permissions {
    fn read(&self, text: &[u8], value: &mut u32) -> Result<(), String> {
        *value = u32::from_str_radix(&String::from_utf8_lossy(text), 8)
            .ok()
            .filter(|mode| *mode <= 0o777)
            .ok_or("argument must be an octal number between 0 and 777 inclusive")?;
        Ok(())
    }

    fn show(&self, value: &u32) -> Vec<u8> {
        format!("{value:o}").into()
    }

    fn describe(&self) -> String {
        "octal mode".into()
    }
}

/// Any bytes.
pub(super) struct Text;

impl Syntax<Vec<u8>> for Text {
    fn read(&self, text: &[u8], value: &mut Vec<u8>) -> Result<(), String> {
        *value = text.to_vec();
        Ok(())
    }

    fn show(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

/// A path; the empty text means none.
pub(super) struct OptionalPath;

impl Syntax<Option<PathBuf>> for OptionalPath {
    fn read(&self, text: &[u8], value: &mut Option<PathBuf>) -> Result<(), String> {
        *value = (!text.is_empty()).then(|| OsStr::from_bytes(text).into());
        Ok(())
    }

    fn show(&self, value: &Option<PathBuf>) -> Vec<u8> {
        value.as_ref().map_or_else(Vec::new, |path| path.as_os_str().as_bytes().to_vec())
    }

    fn describe(&self) -> String {
        "path".into()
    }
}

/// An existing folder. A relative path starts from the previous value, as `cd` would.
pub(super) struct Folder;

impl Syntax<PathBuf> for Folder {
    fn read(&self, text: &[u8], value: &mut PathBuf) -> Result<(), String> {
        match value.join(OsStr::from_bytes(text)).canonicalize() {
            Ok(path) if path.is_dir() && !text.is_empty() => *value = path,
            Ok(_) => return Err("Not a directory".into()),
            Err(error) => return Err(error.to_string()),
        }
        Ok(())
    }

    fn show(&self, value: &PathBuf) -> Vec<u8> {
        value.as_os_str().as_bytes().to_vec()
    }

    fn describe(&self) -> String {
        "folder".into()
    }
}

/// A name inside `dir`. Holds the directive's name and the kind of thing named, for the errors.
pub(super) struct BareName(pub &'static str, pub &'static str);

impl Syntax<String> for BareName {
    fn read(&self, text: &[u8], value: &mut String) -> Result<(), String> {
        let BareName(directive, kind) = self;
        let name = str::from_utf8(text).map_err(|_| format!("{directive} must be UTF-8"))?;
        if name.is_empty() {
            return Err(format!("{directive} can't be empty"));
        }
        if name.contains(['/', '\\']) {
            return Err(format!("{directive} can't be a path, just a {kind}"));
        }
        *value = name.to_owned();
        Ok(())
    }

    fn show(&self, value: &String) -> Vec<u8> {
        value.as_bytes().to_vec()
    }

    fn describe(&self) -> String {
        "name".into()
    }
}

/// Up to so many words, and the error for more. The empty text is one empty word.
pub(super) struct Words(pub usize, pub &'static str);

impl Syntax<Vec<String>> for Words {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], value: &mut Vec<String>) -> Result<(), String> {
        let words: Vec<_> = String::from_utf8_lossy(text).split(' ').map(String::from).collect();
        if words.len() > self.0 {
            return Err(self.1.into());
        }
        *value = words;
        Ok(())
    }

    fn show(&self, value: &Vec<String>) -> Vec<u8> {
        value.join(" ").into()
    }

    fn describe(&self) -> String {
        "words".into()
    }
}

/// One of a few words, kept as written in the table.
pub(super) struct OneOf(pub &'static [&'static str]);

impl Syntax<&'static str> for OneOf {
    fn read(&self, text: &[u8], value: &mut &'static str) -> Result<(), String> {
        let found = self.0.iter().find(|name| text.eq_ignore_ascii_case(name.as_bytes()));
        *value = found.ok_or_else(|| not_one_of(self.0.iter().copied()))?;
        Ok(())
    }

    fn show(&self, value: &&'static str) -> Vec<u8> {
        value.as_bytes().to_vec()
    }

    fn describe(&self) -> String {
        self.0.join(", ")
    }
}
