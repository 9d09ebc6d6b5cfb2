//! Keeping secrets out of `MONITOR` and `SLOWLOG`.

use crate::commands::Args;
use crate::config::Config;

/// A request's words as logs may show them, with secrets hidden.
pub(super) fn redacted<'a>(args: &Args<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
    let name = &*args.command().full_name;
    let follows = move |index: usize, distance: usize, keyword: &str| {
        index > distance && args.get(index - distance).eq_ignore_ascii_case(keyword.as_bytes())
    };
    args.words().enumerate().map(move |(index, word)| {
        let is_secret = match name {
            "auth" => index > 0,
            "hello" => follows(index, 1, "AUTH") || follows(index, 2, "AUTH"),
            "migrate" => {
                index > 6
                    && (follows(index, 1, "AUTH")
                        || follows(index, 1, "AUTH2")
                        || follows(index, 2, "AUTH2"))
            }
            "config|set" => index > 2 && index % 2 == 1 && Config::is_secret(args.get(index - 1)),
            "acl|setuser" | "acl|getuser" | "acl|deluser" => index > 1,
            _ => false,
        };
        if is_secret { b"(redacted)" } else { word }
    })
}
