//! Puts the content of data files into the keyspace.

use std::cell::Cell;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use larder_resp::Span;

use crate::commands::persistence::state::Loading;
use crate::commands::scripting::Policy;
use crate::commands::table::flag;
use crate::commands::{Args, Caller, CommandError, Context, Listed};
use crate::keyspace::{Deadlines, Gate, LoadCounts, Records};
use crate::persist::FileError;
use crate::persist::aof::syntax;
use crate::persist::load::Target;

/// How many commands are prefetched together, and how many such windows run under one lock.
const WINDOW: usize = 32;
const WINDOWS_PER_UNIT: usize = 16;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Loader<'a, 's> {
    cx: &'a mut Context<'s>,
    /// Whether a key may take the place of one of the same name.
    pub merges: bool,
    counts: LoadCounts,
    progress: Loading,
    earlier_bytes: u64,
    reported: Instant,
    /// The context's own settings, which it gets back at the end.
    selected: usize,
    calls: Vec<(usize, Range<usize>)>,
    spans: Vec<Span>,
    hashes: Vec<Cell<u64>>,
}

impl<'a, 's> Loader<'a, 's> {
    /// Nothing may expire during a replay, as a later command may still rescue the key.
    pub fn new(cx: &'a mut Context<'s>, total_bytes: u64, deadlines: Deadlines) -> Self {
        let (started, selected) = (Instant::now(), std::mem::take(&mut cx.db.selected));
        cx.db.deadlines = deadlines;
        Self {
            cx,
            merges: false,
            counts: LoadCounts::default(),
            progress: Loading { started, total_bytes, loaded_bytes: 0 },
            earlier_bytes: 0,
            reported: started,
            selected,
            calls: Vec::new(),
            spans: Vec::new(),
            hashes: Vec::new(),
        }
    }

    /// Runs a slice of the load while roaming. Clients that ask about it get their turn in between.
    fn in_unit<R>(
        &mut self,
        offset: u64,
        work: impl FnOnce(&mut Self) -> Result<R, FileError>,
    ) -> Result<R, FileError> {
        let server = self.cx.server;
        self.progress.loaded_bytes = self.earlier_bytes + offset;
        server.persistence.jobs.lock().loading = Some(self.progress);
        if self.reported.elapsed() >= REPORT_INTERVAL {
            self.reported = Instant::now();
            let Loading { loaded_bytes, total_bytes, .. } = self.progress;
            server.log.notice(format_args!(
                "Loading: {}% of {total_bytes} bytes",
                loaded_bytes * 100 / total_bytes.max(1)
            ));
        }
        let may_go_on = !server.keyspace.gates.closed().contains(Gate::STOPPING);
        let is_own_unit = may_go_on
            .then(|| self.cx.db.begin_roaming())
            .flatten()
            .ok_or(FileError::Interrupted)?;
        let outcome = work(self);
        self.cx.db.discard_effects();
        self.cx.db.report_memory();
        if is_own_unit {
            self.cx.db.finish();
        }
        outcome
    }

    /// Runs the first commands from `at` on, and moves `at` past them, or to the one that failed.
    fn run_window(&mut self, commands: &[u8], at: &mut usize) -> Result<(), String> {
        self.calls.clear();
        self.spans.clear();
        while self.calls.len() < WINDOW && *at < commands.len() {
            let (start, first) = (*at, self.spans.len());
            let visit =
                |word: Range<usize>| self.spans.push(Span { start: word.start, end: word.end });
            *at = syntax::command(commands, start, visit)
                .map_err(|_| "this is not a well-formed command")?;
            self.calls.push((start, first..self.spans.len()));
        }
        self.hashes.clear();
        self.hashes.resize(self.spans.len(), Cell::new(0));
        let (server, db) = (self.cx.server, self.cx.db.selected);
        let args = |words: &Range<usize>| {
            Args::new(
                &server.keyspace,
                commands,
                &self.spans[words.clone()],
                &self.hashes[words.clone()],
            )
        };
        let keyed = self.calls.iter().filter(|(_, words)| {
            words.len() > 1 && self.spans[words.start + 1].of(commands).len() < 256
        });
        self.cx.db.prefetch_while_roaming(keyed.map(|(_, words)| (db, args(words).key_at(1).hash)));
        for (start, words) in &self.calls {
            self.cx.replay(args(words)).inspect_err(|_| *at = *start)?;
        }
        Ok(())
    }
}

/// No server logs a command that steers itself or a connection. Some of those would wait for the
/// locks that a replay holds, and a file or a master must not reconfigure the server.
fn may_be_logged(command: &Listed) -> bool {
    match &*command.full_name {
        "multi" | "exec" | "replconf" => true,
        "migrate" => false,
        _ if command.has(flag::WRITE) || command.group == "scripting" => true,
        _ => !command.has(flag::ADMIN | flag::NO_SCRIPT),
    }
}

impl<'s> Context<'s> {
    /// A command under its own name, whatever `rename-command` has made of that.
    pub fn logged_command(&self, args: &Args) -> Option<&'s Listed> {
        let (table, name) = (&self.server.commands, args.get(0));
        let is_it = |command: &&Listed| {
            command.parent.is_none() && command.name.as_bytes().eq_ignore_ascii_case(name)
        };
        let named = table.named(name);
        let command = named.filter(is_it).or_else(|| table.all().iter().find(is_it)).or(named)?;
        let is_container = !table.children(command).is_empty();
        let command = if is_container { table.child(command, args.try_get(1)?)? } else { command };
        Some(command).filter(|command| may_be_logged(command))
    }

    fn replay(&mut self, args: Args) -> Result<(), String> {
        let name = || args.get(0)[..args.get(0).len().min(64)].escape_ascii();
        let command = self
            .logged_command(&args)
            .ok_or_else(|| format!("Larder does not replay the command '{}'", name()))?;
        // Only whole transactions get here, and nobody looks in between.
        if matches!(command.name, "multi" | "exec") {
            return Ok(());
        }
        let (mark, mut args) = (self.reply.mark(), args.calling(command));
        let outcome: Result<(), CommandError> = match command.takes(args.len()) {
            // This caller never blocks.
            true => self.as_caller(Caller::Transaction, |cx| (command.handler)(cx, &mut args)),
            false => Err(args.wrong_arity()),
        };
        self.reply.truncate(mark);
        let Err(error) = outcome else { return Ok(()) };
        let problem =
            format!("{} fails with: {}", command.full_name, String::from_utf8_lossy(error.text()));
        // Redis too goes on after an error that the data causes. Any other would drop a write.
        if error.text().starts_with(b"ERR") && error != crate::commands::error::NO_SUCH_KEY {
            return Err(problem);
        }
        self.server.log.warning(format_args!("In the AOF, {problem}"));
        Ok(())
    }
}

impl Target for Loader<'_, '_> {
    fn keys(&mut self, path: &Path, offset: u64, batch: &mut Records) -> Result<(), FileError> {
        self.in_unit(offset, |loader| {
            loader.cx.db.load(batch, &mut loader.counts);
            match loader.counts.replaced {
                1.. if !loader.merges => {
                    Err(FileError::damaged(path, offset, "a key comes twice before this point"))
                }
                _ => Ok(()),
            }
        })
    }

    fn expect_keys(&mut self, db: usize, count: usize) {
        self.cx.db.while_roaming(|unit| unit.reserve(db, count));
    }

    fn library(&mut self, path: &Path, source: Vec<u8>) -> Result<(), FileError> {
        let policy = if self.merges { Policy::Replace } else { Policy::Append };
        self.cx.load_libraries(&[source], policy).map_err(|error| FileError::Refused {
            path: path.to_owned(),
            problem: format!("a function library fails: {}", String::from_utf8_lossy(error.text())),
        })
    }

    fn commands(&mut self, path: &Path, offset: u64, commands: &[u8]) -> Result<(), FileError> {
        let mut at = 0;
        while at < commands.len() {
            self.in_unit(offset + at as u64, |loader| {
                (0..WINDOWS_PER_UNIT)
                    .try_for_each(|_| loader.run_window(commands, &mut at))
                    .map_err(|problem| {
                        FileError::refused(
                            path,
                            format!("{problem} (at offset {})", offset + at as u64),
                        )
                    })
            })?;
        }
        Ok(())
    }

    fn end_file(&mut self, size: u64) {
        self.earlier_bytes += size;
        self.cx.db.selected = 0;
    }
}

impl Drop for Loader<'_, '_> {
    fn drop(&mut self) {
        (self.cx.db.selected, self.cx.db.deadlines) = (self.selected, Deadlines::Enforced);
        let mut jobs = self.cx.server.persistence.jobs.lock();
        (jobs.loading, jobs.last_load) = (None, self.counts);
    }
}
