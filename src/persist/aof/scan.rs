//! Walks one file of commands, and tells a tail that a crash tore from damage.

use std::path::Path;

use super::frame::{BATCH_TAG, HEADER_SIZE, Header, VOID_TAG};
use super::padding;
use super::syntax::{self, Stop};
use crate::persist::disk::DiskFile;
use crate::persist::{AtPath, FileError, Position};

const WINDOW: usize = 1 << 20;

/// Where a file stops being whole units.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cut {
    pub offset: u64,
    /// The header of a batch that the cut shortens.
    header: Option<u64>,
}

impl Cut {
    /// Drops everything from the cut on. A crash in here leaves a file that is cut the same way.
    pub fn apply(self, file: &dyn DiskFile) -> std::io::Result<()> {
        file.truncate(self.offset)?;
        file.sync()?;
        self.header
            .map_or(Ok(()), |header| file.write_at(header, VOID_TAG).and_then(|()| file.sync()))
    }
}

pub enum Ending {
    Whole,
    /// A crash left part of a unit, or zeros.
    Torn(Cut),
    Damaged(Cut, FileError),
}

/// Takes whole commands, without `#` lines, and their offset. A transaction may come in several
/// calls, but only once all of it is known to be there.
pub type Apply<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<(), FileError>;

/// Applies every whole unit from `start` on, and moves `position` past them.
pub fn scan(
    path: &Path,
    file: &dyn DiskFile,
    start: u64,
    position: &mut Option<Position>,
    apply: Apply,
) -> Result<Ending, FileError> {
    let size = file.size().at(path)?;
    let nonzero_end = without_trailing(b"\0", file, start, size).at(path)?;
    let end = without_trailing(padding::LINE, file, start, nonzero_end).at(path)?;
    // Only the last batch before padding can have lost sectors to it.
    let holes_from =
        if end < nonzero_end { end.saturating_sub(padding::MAX_BATCH as u64) } else { u64::MAX };
    let mut scanner = Scanner { origin: start, holes_from, torn_batch: None, position, apply };
    let mut window = Vec::new();
    loop {
        // Doubling keeps the rescans of one large unit linear.
        let kept = window.len();
        window.resize((end - scanner.origin).min((2 * kept).max(WINDOW) as u64) as usize, 0);
        file.read_at(scanner.origin + kept as u64, &mut window[kept..]).at(path)?;
        let is_last = scanner.origin + window.len() as u64 == end;

        let (used, mut damage) = scanner.consume(&window, is_last)?;
        let rest = &window[used..];
        let is_holed = scanner.origin + used as u64 >= holes_from
            && (rest.starts_with(padding::LINE) || padding::has_hole(rest));
        if is_holed {
            return Ok(Ending::Torn(Cut {
                offset: scanner.origin + used as u64,
                header: scanner.torn_batch,
            }));
        } else if damage.is_none() && !is_last {
            window.drain(..used);
            scanner.origin += used as u64;
            continue;
        }
        let cut = Cut { offset: scanner.origin + used as u64, header: scanner.torn_batch };
        if damage.is_none() && cut.header.is_none() {
            damage = damaged_length(&window, used);
        }
        return Ok(match damage {
            Some((at, problem)) => {
                Ending::Damaged(cut, FileError::damaged(path, scanner.origin + at as u64, problem))
            }
            None if cut.offset == end && nonzero_end == size && cut.header.is_none() => {
                Ending::Whole
            }
            None => Ending::Torn(cut),
        });
    }
}

/// Every unit ends in CR LF, so neither zeros nor padding at the end are ever part of one.
fn without_trailing(
    filler: &[u8],
    file: &dyn DiskFile,
    start: u64,
    mut end: u64,
) -> std::io::Result<u64> {
    let mut buffer = [0; 16 << 10];
    loop {
        let length = (end - start).min(buffer.len() as u64);
        let block = &mut buffer[..length as usize];
        file.read_at(end - length, block)?;
        let filled =
            block.rchunks(filler.len()).take_while(|chunk| *chunk == filler).count() * filler.len();
        end -= filled as u64;
        if filled < buffer.len() {
            return Ok(end);
        }
    }
}

/// An offset in the window, and what is wrong there.
type Damage = (usize, &'static str);

/// Looks at the unfinished unit at `at`, which no checksum covers.
fn damaged_length(window: &[u8], mut at: usize) -> Option<Damage> {
    while let Ok(next) = syntax::command(window, at, drop).or_else(|stop| match window.get(at) {
        Some(b'#') => syntax::annotation(window, at),
        _ => Err(stop),
    }) {
        at = next;
    }
    syntax::hides_later_commands(&window[at..]).then_some((at, "a length runs over later commands"))
}

struct Scanner<'a, 'b> {
    /// The offset of the window.
    origin: u64,
    torn_batch: Option<u64>,
    /// From here on, padding is where a write did not reach the disk.
    holes_from: u64,
    position: &'a mut Option<Position>,
    apply: Apply<'b>,
}

impl Scanner<'_, '_> {
    /// Applies the whole units at the start of the window, and gives their size.
    fn consume(
        &mut self,
        window: &[u8],
        is_last: bool,
    ) -> Result<(usize, Option<Damage>), FileError> {
        // Commands from `run` to `at` are whole and wait to be applied together.
        let (mut run, mut at) = (0, 0);
        let damage = loop {
            let step = match window.get(at) {
                Some(b'#') => syntax::annotation(window, at),
                _ => unit_end(window, at),
            };
            let next = match step {
                Ok(next) => next,
                Err(Stop::Incomplete) => break None,
                Err(Stop::Malformed(bad)) => {
                    break Some((bad, "this is not a well-formed command"));
                }
            };
            if window[at] != b'#' {
                at = next;
                continue;
            }
            self.apply_unframed(window, run, at)?;
            run = at;
            let line = &window[at..next];
            if self.origin + at as u64 >= self.holes_from && line.ends_with(padding::LINE) {
                break None;
            } else if let Some(text) = line.strip_prefix(Position::TAG.as_bytes()) {
                *self.position = Position::parse(text);
            } else if line.starts_with(BATCH_TAG) && line.len() == HEADER_SIZE {
                let Some(header) = Header::parse(line) else {
                    break Some((at, "a batch's header is invalid"));
                };
                match window[next..].get(..header.length as usize) {
                    Some(batch) if header.matches(batch) => {
                        self.apply_commands(next, batch)?;
                        (run, at) = (next + batch.len(), next + batch.len());
                        continue;
                    }
                    Some(_) => break Some((at, "the batch that starts here fails its checksum")),
                    None if !is_last => break None,
                    None if self.origin + at as u64 >= self.holes_from
                        && padding::has_hole(&window[at..]) =>
                    {
                        break None;
                    }
                    None => self.torn_batch = Some(self.origin + at as u64),
                }
            }
            (run, at) = (next, next);
        };
        self.apply_unframed(window, run, at)?;
        Ok((at, damage))
    }

    /// Applies whole units, leaving out any `#` lines inside their transactions.
    fn apply_unframed(
        &mut self,
        window: &[u8],
        mut run: usize,
        end: usize,
    ) -> Result<(), FileError> {
        let mut at = run;
        while at < end {
            if window[at] == b'#' {
                self.apply_commands(run, &window[run..at])?;
                at = syntax::annotation(window, at).unwrap_or(end);
                run = at;
            } else {
                at = syntax::command(window, at, drop).unwrap_or(end);
            }
        }
        self.apply_commands(run, &window[run..end])
    }

    fn apply_commands(&mut self, at: usize, commands: &[u8]) -> Result<(), FileError> {
        if commands.is_empty() {
            return Ok(());
        }
        *self.position = self.position.map(|position| position.after(commands.len() as u64));
        (self.apply)(self.origin + at as u64, commands)
    }
}

/// The offset after the command at `at` or, if that opens a transaction, after its EXEC.
fn unit_end(window: &[u8], at: usize) -> Result<usize, Stop> {
    let (name, mut at) = syntax::named_command(window, at)?;
    if !name.eq_ignore_ascii_case(b"multi") {
        return Ok(at);
    }
    loop {
        if window.get(at) == Some(&b'#') {
            at = syntax::annotation(window, at)?;
            continue;
        }
        let (name, next) = syntax::named_command(window, at)?;
        if name.eq_ignore_ascii_case(b"exec") {
            return Ok(next);
        } else if name.eq_ignore_ascii_case(b"multi") {
            // Someone appended to a torn transaction, and where it stopped cannot be told.
            return Err(Stop::Malformed(at));
        }
        at = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::persist::disk::{Access, Disk, simulated::SimulatedDisk};

    fn unit(commands: &str) -> Vec<u8> {
        let encode = |command: &str| {
            let words: Vec<_> =
                command.split(' ').map(|w| format!("${}\r\n{w}\r\n", w.len())).collect();
            format!("*{}\r\n{}", words.len(), words.concat())
        };
        commands.split(';').map(encode).collect::<String>().into()
    }

    fn framed(batch: &[u8]) -> Vec<u8> {
        [&Header::of(batch).to_line(), batch].concat()
    }

    fn units() -> [Vec<u8>; 4] {
        ["SET a 1", "MULTI;SET b 2;INCR c;exec", "SET d 0123456789", "DEL a"].map(unit)
    }

    /// The same units as Larder and as Redis write them.
    fn files() -> [Vec<u8>; 2] {
        let units = units();
        [[framed(&units[..3].concat()), framed(&units[3])].concat(), units.concat()]
    }

    /// Gives the ending, what was applied, and the file after any cut.
    fn run(bytes: &[u8]) -> (Ending, Vec<u8>, Vec<u8>) {
        let (disk, path) = (SimulatedDisk::default(), Path::new("log"));
        disk.put(path, bytes);
        let file = disk.open(path, Access::Update).unwrap();
        let mut applied = Vec::new();
        let mut apply = |_, commands: &[u8]| {
            applied.extend_from_slice(commands);
            Ok(())
        };
        let ending = scan(path, &*file, 0, &mut None, &mut apply).unwrap();
        if let Ending::Torn(cut) | Ending::Damaged(cut, _) = ending {
            cut.apply(&*file).unwrap();
        }
        (ending, applied, disk.contents().remove(path).unwrap())
    }

    #[test]
    fn a_file_torn_anywhere_keeps_every_whole_unit_and_can_grow_again() {
        for (file, zeros) in files().iter().flat_map(|file| [(file, 0), (file, 20_000)]) {
            for length in 0..=file.len() {
                let (ending, applied, cut) = run(&[&file[..length], &vec![0; zeros]].concat());
                assert!(!matches!(ending, Ending::Damaged(..)), "at {length}");
                let is_whole =
                    |unit: &Vec<u8>| memchr::memmem::find(&file[..length], unit).is_some();
                let whole: Vec<u8> = units().into_iter().filter(is_whole).flatten().collect();
                assert_eq!(applied, whole);

                let (ending, applied, _) = run(&[cut, framed(&unit("SET z 9"))].concat());
                assert!(matches!(ending, Ending::Whole));
                assert_eq!(applied, [whole, unit("SET z 9")].concat());
            }
        }
    }

    #[test]
    fn no_flipped_bit_changes_what_larders_own_file_gives() {
        let [file, commands] = files();
        for bit in 0..file.len() * 8 {
            let mut flipped = file.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let (ending, applied, _) = run(&flipped);
            assert!(matches!(ending, Ending::Damaged(..)) || applied == commands, "bit {bit}");
        }
    }

    #[test]
    fn a_damaged_length_is_not_taken_for_a_torn_tail() {
        for file in files() {
            let text = String::from_utf8(file).unwrap();
            for (good, bad) in [("$10", "$99"), ("$1\r\nb", "$9999\r\nb")] {
                let (ending, ..) = run(text.replace(good, bad).as_bytes());
                assert!(matches!(ending, Ending::Damaged(..)), "{bad}");
            }
        }
    }

    #[test]
    fn a_batch_over_padding_may_lose_any_of_its_sectors() {
        let (first, later) =
            (unit("SET a 10"), (0..9).map(|n| unit(&format!("SET k{n} {}", "v".repeat(200 + n)))));
        for shift in (0..512).step_by(6) {
            let synced =
                [format!("#{}\r\n", "-".repeat(shift + 1)).into_bytes(), framed(&first)].concat();
            let commands = [first.clone(), later.clone().flatten().collect()].concat();
            let mut batch = framed(&commands[first.len()..]);
            batch.extend(if batch.len() % 2 == 1 { padding::ODD_LINE } else { b"" });
            for lost in 0..64 {
                let mut file = [synced.clone(), padding::LINE.repeat(2000)].concat();
                for (at, &byte) in
                    (synced.len()..).zip(&batch).filter(|(at, _)| lost >> (at / 512) & 1 == 0)
                {
                    file[at] = byte;
                }
                let (ending, applied, cut) = run(&file);
                assert!(!matches!(ending, Ending::Damaged(..)), "{shift} {lost:b}");
                assert!(
                    applied.len() >= first.len() && commands.starts_with(&applied),
                    "{shift} {lost:b}"
                );
                assert!(lost > 0 || (matches!(ending, Ending::Whole) && applied == commands));
                assert!(
                    matches!(run(&cut), (Ending::Whole, again, _) if again == applied),
                    "{shift} {lost:b}"
                );
            }
        }
        let flipped = String::from_utf8(framed(&first)).unwrap().replace("10\r", "11\r");
        assert!(matches!(
            run(&[flipped.as_bytes(), padding::LINE].concat()).0,
            Ending::Damaged(..)
        ));
    }

    #[test]
    fn annotations_are_skipped_even_inside_a_transaction() {
        let parts = [unit("MULTI;SET a 1"), unit("EXEC")];
        let (ending, applied, _) =
            run(&[b"#TS:1\r\n", &parts[0][..], b"#TS:2\r\n", &parts[1]].concat());
        assert!(matches!(ending, Ending::Whole));
        assert_eq!(applied, parts.concat());
    }

    #[test]
    fn units_larger_than_the_window_are_applied_once() {
        let large = unit(&format!("SET a {}", "x".repeat(3 * WINDOW)));
        let (ending, applied, _) = run(&[unit("DEL a"), framed(&large), large.clone()].concat());
        assert!(matches!(ending, Ending::Whole));
        assert!(applied == [unit("DEL a"), large.clone(), large].concat());
    }
}
