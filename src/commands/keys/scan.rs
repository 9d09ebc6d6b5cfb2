//! `SCAN` and `KEYS`, and the options that all scans share.

use larder_resp::Reply;

use crate::commands::prelude::*;
use crate::glob;

pub const FAMILY: Family = super::family(&[
    Command::read("scan", -2, scan)
        .flags(ROAMS)
        .tips("nondeterministic_output request_policy:special response_policy:special")
        .doc(
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Walk over the keys, a few at a time.",
        ),
    Command::read("keys", 2, keys)
        .flags(ROAMS)
        .categories(category::DANGEROUS)
        .tips("request_policy:all_shards nondeterministic_output_order")
        .doc("pattern", "List every key that matches a pattern."),
]);

/// Reads a cursor as C's `strtoull` would.
pub fn cursor(args: &mut Args) -> Outcome<u64> {
    let text = str::from_utf8(until_zero(args.bytes()?)).ok();
    text.and_then(|text| text.parse().ok()).ok_or(error("ERR invalid cursor"))
}

pub struct ScanOptions<'a> {
    pattern: Option<&'a [u8]>,
    pub count: usize,
    type_name: Option<&'a [u8]>,
    pub no_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// `collection` is the type that is scanned, or `None` for the keyspace.
    pub fn parse(args: &mut Args<'a>, collection: Option<Type>) -> Outcome<Self> {
        let mut options = Self { pattern: None, count: 10, type_name: None, no_values: false };
        while let Some(keyword) = args.keyword() {
            match keyword.upper() {
                b"MATCH" => {
                    options.pattern = Some(args.bytes()?).filter(|&pattern| pattern != b"*")
                }
                b"COUNT" => {
                    options.count = usize::try_from(args.int()?)
                        .ok()
                        .filter(|&count| count > 0)
                        .ok_or(SYNTAX)?
                }
                b"TYPE" if collection.is_none() => options.type_name = Some(args.bytes()?),
                b"NOVALUES" if collection == Some(Type::Hash) => options.no_values = true,
                b"NOVALUES" => return Err(error("ERR NOVALUES option can only be used in HSCAN")),
                _ => return Err(SYNTAX),
            }
        }
        Ok(options)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }
}

/// Writes a scan's reply. `walk` writes the elements, and returns the next cursor and their number.
pub fn reply_page(reply: &mut Reply, walk: impl FnOnce(&mut Reply) -> (u64, usize)) {
    let mark = reply.mark();
    let (cursor, len) = walk(reply);
    reply.insert(mark, |header| {
        header.array(2);
        header.bulk_int(cursor);
        header.array(len);
    });
}

fn scan(cx: &mut Context, args: &mut Args) -> Outcome {
    let (cursor, options) = (cursor(args)?, ScanOptions::parse(args, None)?);
    reply_page(&mut cx.reply, |reply| write_keys(&mut cx.db, reply, cursor, &options));
    super::end_walk(cx)
}

fn keys(cx: &mut Context, args: &mut Args) -> Outcome {
    let pattern = Some(args.bytes()?).filter(|&pattern| pattern != b"*");
    let mark = cx.reply.mark();
    let (_, len) = write_keys(
        &mut cx.db,
        &mut cx.reply,
        0,
        &ScanOptions { pattern, count: usize::MAX, type_name: None, no_values: false },
    );
    cx.reply.insert(mark, |header| header.array(len));
    super::end_walk(cx)
}

fn write_keys(
    db: &mut crate::keyspace::Unit,
    reply: &mut Reply,
    cursor: u64,
    options: &ScanOptions,
) -> (u64, usize) {
    let mut len = 0;
    let next = db.scan(cursor, options.count, |item| {
        let is_wanted_type = options
            .type_name
            .is_none_or(|name| name.eq_ignore_ascii_case(item.type_of().name().as_bytes()));
        if is_wanted_type && options.matches(item.key()) {
            reply.bulk(item.key());
            len += 1;
        }
    });
    (next, len)
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_small_keyspace_is_scanned_in_one_call() {
        transcript(
            r#"
            MSET a*b 1 axb 1 other 1   => OK
            KEYS 'a\*b'                => ["a*b"]
            SCAN 0 MATCH o*            => ["0", ["other"]]
            SCAN 0 TYPE hash           => ["0", []]
            SCAN 0 COUNT 0             => (error) ERR syntax error
            SCAN -1                    => (error) ERR invalid cursor
            "#,
        );
    }
}
