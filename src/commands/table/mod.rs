//! The command table: every row, indexed by name.

mod command;
mod key_spec;
pub mod tip;

use std::ops::{Deref, Range};

use larder_resp::Reply;

pub use command::{Categories, Command, Family, Flags, Handler, Reach, category, flag};
pub use key_spec::{Begin, Find, KeyFlags, KeySpec, key_flag};

use super::{Args, Context, Outcome};

/// What a command locks before it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locking {
    Nothing,
    /// The one key at this position.
    Key(usize),
    DeclaredKeys,
    Roam,
    /// What the queued commands and the watches need.
    Transaction,
}

/// A row with what follows from it and from its family.
pub struct Listed {
    row: &'static Command,
    pub id: usize,
    /// `config|get` for a subcommand.
    pub full_name: Box<str>,
    pub group: &'static str,
    pub flags: Flags,
    pub categories: Categories,
    pub locking: Locking,
    /// The position of a word that is a key in nearly every request, or 0.
    pub likely_key: usize,
    pub parent: Option<usize>,
    pub children: Range<usize>,
}

impl Deref for Listed {
    type Target = Command;

    #[inline]
    fn deref(&self) -> &Command {
        self.row
    }
}

/// The row's own categories, and those that its flags and family imply.
fn categories_of(row: &Command, family: &Family) -> Categories {
    let implied = [
        (flag::WRITE, category::WRITE),
        (flag::READONLY, if family.categories == category::SCRIPTING { 0 } else { category::READ }),
        (flag::ADMIN, category::ADMIN | category::DANGEROUS),
        (flag::PUBSUB, category::PUBSUB),
        (flag::FAST, category::FAST),
        (flag::BLOCKING, category::BLOCKING),
    ];
    let mut categories = implied
        .iter()
        .filter(|(flag, _)| row.flags & flag != 0)
        .fold(row.categories, |all, (_, more)| all | more);
    categories |= if row.flags & flag::FAST == 0 { category::SLOW } else { 0 };
    categories |= if row.subcommands.is_empty() { family.categories } else { 0 };
    categories
}

fn locking_of(row: &Command) -> Locking {
    let (specs, flags) = (row.key_specs(), row.flags);
    match specs {
        _ if flags & flag::ROAMS != 0 => Locking::Roam,
        _ if row.name == "exec" => Locking::Transaction,
        // Those that run at once inside `MULTI` lock for themselves.
        _ if flags & flag::NOT_QUEUED != 0
            || specs.iter().all(|spec| spec.flags & key_flag::NOT_KEY != 0) =>
        {
            Locking::Nothing
        }
        [KeySpec { begin: Begin::Index(index), find: Find::Range { last: 0, .. }, .. }] => {
            Locking::Key(*index)
        }
        _ if row.key_finder.is_some()
            || specs.iter().all(|spec| matches!(spec.begin, Begin::Index(_))) =>
        {
            Locking::DeclaredKeys
        }
        _ => Locking::Roam,
    }
}

impl Listed {
    fn new(row: &'static Command, id: usize, family: &Family, parent: Option<&Listed>) -> Self {
        let specs = row.key_specs();
        let is_fixed = |spec: &KeySpec| {
            matches!((spec.begin, spec.find), (Begin::Index(_), Find::Range { .. }))
        };
        let flags = row.flags | if specs.iter().all(is_fixed) { 0 } else { flag::MOVABLE_KEYS };
        let likely_key = match specs.first().map(|spec| (spec.begin, spec.find)) {
            Some((Begin::Index(index), Find::Range { .. })) => index,
            Some((Begin::Index(index), Find::Counted { .. })) => index + 1,
            _ => 0,
        };
        let full_name =
            parent.map_or(row.name.into(), |parent| format!("{}|{}", parent.name, row.name).into());
        let parent = parent.map(|parent| parent.id);
        Self {
            row,
            id,
            full_name,
            group: family.group,
            flags,
            categories: categories_of(row, family),
            locking: locking_of(row),
            likely_key,
            parent,
            children: 0..0,
        }
    }

    /// Whether it has any of `flags`.
    #[inline]
    pub fn has(&self, flags: Flags) -> bool {
        self.flags & flags != 0
    }

    /// Visits the position and flags of each key, or channel, in a request of the right arity.
    /// Tells whether the request was well enough formed to find them all.
    #[inline]
    pub fn visit_keys(&self, args: &Args, mut visit: impl FnMut(usize, KeyFlags)) -> bool {
        if let Some(finder) = self.key_finder {
            finder(args).into_iter().for_each(|(index, flags)| visit(index, flags));
            return true;
        }
        self.key_specs().iter().fold(true, |all_found, spec| {
            all_found
                & spec
                    .positions(args)
                    .map(|positions| positions.for_each(|index| visit(index, spec.flags)))
                    .is_some()
        })
    }
}

const INDEX_SLOTS: usize = 1024;

/// A lower-case name that clients use, and its command's id.
struct Name {
    text: Box<[u8]>,
    fingerprint: u64,
    /// Whether an equal fingerprint and length prove a name equal in any letter case.
    is_short_word: bool,
    id: usize,
}

pub struct Table {
    commands: Vec<Listed>,
    /// Open-addressed by fingerprint.
    index: Box<[Option<Name>; INDEX_SLOTS]>,
}

/// A name's first and last bytes, which up to a length of eight are all, with letters lowered.
#[inline(always)]
fn fingerprint(name: &[u8]) -> u64 {
    let bytes = match (name.first_chunk(), name.last_chunk(), name) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        }
        (.., [first, .., last] | [first @ last]) => {
            u32::from_le_bytes([*first, name[name.len() / 2], *last, 0]).into()
        }
        _ => 0,
    };
    bytes | 0x2020_2020_2020_2020
}

#[inline]
fn index_slot(fingerprint: u64) -> usize {
    (fingerprint.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - INDEX_SLOTS.ilog2())) as usize
}

impl Table {
    /// `renames` holds old and new names; an empty new name disables the command.
    /// The error is an old name that no command has, or a new one that is taken.
    pub fn new(families: &[&Family], renames: &[(Vec<u8>, Vec<u8>)]) -> Result<Self, String> {
        static HELP: Command = Command::new("help", 2, help)
            .flags(flag::LOADING | flag::STALE)
            .doc("", "List these subcommands.");
        let (mut commands, mut names) = (Vec::with_capacity(512), Vec::<(Box<[u8]>, usize)>::new());
        for (family, row) in
            families.iter().flat_map(|family| family.commands.iter().map(move |row| (family, row)))
        {
            let id = commands.len();
            names.push((row.name.as_bytes().into(), id));
            commands.push(Listed::new(row, id, family, None));
            for child in
                row.subcommands.iter().chain((!row.subcommands.is_empty()).then_some(&HELP))
            {
                commands.push(Listed::new(child, commands.len(), family, Some(&commands[id])));
            }
            commands[id].children = id + 1..commands.len();
        }
        for (old, new) in renames {
            let position = |wanted: &[u8]| {
                names.iter().position(|(name, _)| name.eq_ignore_ascii_case(wanted))
            };
            match (position(old), position(new)) {
                (None, _) => {
                    return Err(format!(
                        "no such command '{}' in rename-command",
                        old.escape_ascii()
                    ));
                }
                (Some(old), Some(taken)) if old != taken => {
                    return Err(format!("the command name '{}' is taken", new.escape_ascii()));
                }
                (Some(old), _) if new.is_empty() => drop(names.swap_remove(old)),
                (Some(old), _) => names[old].0 = new.to_ascii_lowercase().into(),
            }
        }
        let mut index = Box::new([const { None }; INDEX_SLOTS]);
        for (text, id) in names {
            let (fingerprint, is_short_word) =
                (fingerprint(&text), text.len() <= 8 && text.iter().all(u8::is_ascii_alphabetic));
            let slot = (index_slot(fingerprint)..)
                .map(|slot| slot % INDEX_SLOTS)
                .find(|&slot| index[slot].is_none());
            index[slot.expect("the index has spare slots")] =
                Some(Name { text, fingerprint, is_short_word, id });
        }
        Ok(Self { commands, index })
    }

    /// Every command and subcommand, by id.
    #[inline]
    pub fn all(&self) -> &[Listed] {
        &self.commands
    }

    /// The commands that clients can call, without their subcommands.
    pub fn callable(&self) -> impl Iterator<Item = &Listed> {
        self.index.iter().flatten().map(|name| &self.commands[name.id])
    }

    pub fn children(&self, parent: &Listed) -> &[Listed] {
        &self.commands[parent.children.clone()]
    }

    #[inline(always)]
    pub fn named(&self, name: &[u8]) -> Option<&Listed> {
        let fingerprint = fingerprint(name);
        let mut slot = index_slot(fingerprint);
        loop {
            let known = self.index[slot].as_ref()?;
            if (known.fingerprint, known.text.len()) == (fingerprint, name.len())
                && (known.is_short_word || known.text.eq_ignore_ascii_case(name))
            {
                return Some(&self.commands[known.id]);
            }
            slot = (slot + 1) % INDEX_SLOTS;
        }
    }

    /// The command or subcommand that a request calls.
    #[inline(always)]
    pub fn resolve(&self, args: &Args) -> Option<&Listed> {
        let command = self.named(args.try_get(0)?)?;
        if command.children.is_empty() || args.len() == 1 {
            Some(command)
        } else {
            self.child(command, args.get(1))
        }
    }

    pub fn child(&self, parent: &Listed, name: &[u8]) -> Option<&Listed> {
        self.children(parent).iter().find(|child| name.eq_ignore_ascii_case(child.name.as_bytes()))
    }

    /// Looks up a full name as Redis has it, whatever `rename-command` has done.
    pub fn by_original_name(&self, full_name: &[u8]) -> Option<&Listed> {
        self.commands
            .iter()
            .find(|command| full_name.eq_ignore_ascii_case(command.full_name.as_bytes()))
    }

    /// Looks up `get` or `config|get`.
    pub fn by_full_name(&self, full_name: &[u8]) -> Option<&Listed> {
        let mut parts = full_name.splitn(2, |&byte| byte == b'|');
        let command = self.named(parts.next()?)?;
        parts.next().map_or(Some(command), |name| self.child(command, name))
    }
}

fn help(cx: &mut Context, args: &mut Args) -> Outcome {
    let table = &cx.server.commands;
    let parent = &table.all()[args.command().parent.expect("HELP is a subcommand")];
    write_help(&mut cx.reply, parent.name, table.children(parent).iter().map(|child| child.row));
    Ok(())
}

pub fn write_help<'a>(
    reply: &mut Reply,
    parent: &str,
    children: impl ExactSizeIterator<Item = &'a Command>,
) {
    reply.array(1 + 2 * children.len());
    reply.status(format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        parent.to_uppercase()
    ));
    for child in children {
        reply.status(format!("{} {}", child.name.to_uppercase(), child.syntax).trim_end());
        reply.status(format!("    {}", child.summary));
    }
}
