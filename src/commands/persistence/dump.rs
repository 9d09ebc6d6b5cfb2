//! `DUMP` and `RESTORE`.

use crate::commands::prelude::*;
use crate::persist::rdb::payload::{self, Refusal};
use crate::types::string::MAX_COPIED;

const RESTORE_SYNTAX: &str =
    "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]";

pub const FAMILY: Family = Family {
    group: "generic",
    categories: category::KEYSPACE,
    commands: &[
        Command::read("dump", 2, dump)
            .key(RO | ACCESS)
            .tips(UNREPEATABLE)
            .doc("key", "Give a value in the form that RESTORE takes."),
        Command::write("restore", -4, restore)
            .flags(DENY_OOM)
            .categories(category::DANGEROUS)
            .key(OW | UPDATE)
            .doc(RESTORE_SYNTAX, "Create a key from what DUMP gave."),
        Command::write("restore-asking", -4, restore)
            .flags(DENY_OOM | ASKING)
            .categories(category::DANGEROUS)
            .key(OW | UPDATE)
            .doc(RESTORE_SYNTAX, "RESTORE, as the nodes of a cluster send it."),
    ],
};

fn dump(cx: &mut Context, args: &mut Args) -> Outcome {
    match cx.db.lookup(args.key()?, Lookup::Read) {
        Some(item) => match payload::dump(&item.value(), &cx.config) {
            payload if payload.len() > MAX_COPIED => cx.reply.shared_bulk(payload.into()),
            payload => cx.reply.bulk(payload),
        },
        None => cx.reply.null(),
    }
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

fn options(args: &mut Args) -> Outcome<Options> {
    let mut options = Options::default();
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"REPLACE" => options.replaces = true,
            b"ABSTTL" => options.is_absolute = true,
            b"IDLETIME" if options.frequency.is_none() => {
                let seconds = args
                    .int()?
                    .try_into()
                    .map_err(|_| error("ERR Invalid IDLETIME value, must be >= 0"));
                options.idle_seconds = Some(seconds?);
            }
            b"FREQ" if options.idle_seconds.is_none() => {
                let frequency = args
                    .int()?
                    .try_into()
                    .map_err(|_| error("ERR Invalid FREQ value, must be >= 0 and <= 255"));
                options.frequency = Some(frequency?);
            }
            _ => return Err(SYNTAX),
        }
    }
    Ok(options)
}

fn restore(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, ttl, bytes) = (args.key()?, args.bytes()?, args.bytes()?);
    let options = options(args)?;
    if !options.replaces && cx.db.contains(key) {
        return Err(error("BUSYKEY Target key name already exists."));
    }
    let deadline = match larder_resp::parse_int(ttl).ok_or(NOT_INTEGER)? {
        ..0 => return Err(error("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        ttl => Some(if options.is_absolute { ttl } else { ttl.saturating_add(cx.db.now() as i64) }),
    };
    let value = payload::restore(bytes, &cx.config).map_err(|refusal| match refusal {
        Refusal::VersionOrChecksum => error("ERR DUMP payload version or checksum are wrong"),
        Refusal::Malformed => error("ERR Bad data format"),
    })?;
    if deadline.is_some_and(|deadline| cx.db.has_passed(deadline)) {
        if cx.db.remove(key, Event::DEL) {
            cx.db.log(&[b"DEL", key.bytes]);
        }
    } else {
        // Logged in Larder's own encoding, which more servers read than the sender's may be.
        let logged = cx.db.is_logging().then(|| payload::dump(&value, &cx.config));
        cx.db.set_value(
            key,
            value,
            deadline.map(|deadline| deadline as u64).into(),
            Event::generic("restore"),
        );
        cx.db.restore_use(key, options.idle_seconds, options.frequency);
        let mut digits = itoa::Buffer::new();
        let head = [
            b"RESTORE",
            key.bytes,
            digits.format(deadline.unwrap_or(0)).as_bytes(),
            logged.as_deref().unwrap_or_default(),
        ];
        let absolute = deadline.filter(|_| !options.is_absolute).map(|_| &b"ABSTTL"[..]);
        cx.db
            .log(&head.into_iter().chain(args.words().skip(4)).chain(absolute).collect::<Vec<_>>());
    }
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn restore_checks_its_options_and_its_payload() {
        let text = r#"
            RESTORE k 0 PAYLOAD                   => OK
            GET k                                 => "10"
            RESTORE k -1 x                        => (error) BUSYKEY*
            RESTORE k -1 x REPLACE                => (error) ERR Invalid TTL*
            RESTORE k 0 x REPLACE                 => (error) ERR DUMP payload version*
            RESTORE k 0 x FREQ 1 IDLETIME 1       => (error) ERR syntax error
            RESTORE k 0 x FREQ 256                => (error) ERR Invalid FREQ*
            RESTORE k 5000 PAYLOAD REPLACE IDLETIME 90 => OK
            OBJECT IDLETIME k                     => between 90 99
            PTTL k                                => between 1 5000
            RESTORE k 1 PAYLOAD REPLACE ABSTTL    => OK
            DUMP k                                => (nil)
        "#;
        let body = b"\x00\xc0\x0a\x09\x00";
        let payload = [
            &body[..],
            &crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Redis, body).to_le_bytes(),
        ]
        .concat();
        transcript(&text.replace("PAYLOAD", &format!("\"{}\"", payload.escape_ascii())));
    }
}
