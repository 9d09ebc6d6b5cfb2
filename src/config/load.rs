//! Reads a configuration from a file, standard input and flags, as redis-server does.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use larder_resp::split_words;

use super::Config;
use super::directive::{Directive, check_only_value};
use super::other_names::{ONLY_AS, SKIPPED};
use super::text::{line_words, lines, read_text};

/// Deep enough for any real layout, and ends a file that includes itself.
const MAX_INCLUDE_DEPTH: usize = 16;
/// Lines that are instructions to the loader, and have no value to get or set.
const STATEMENTS: [&str; 4] = ["include", "user", "rename-command", "loadmodule"];

/// A fault in the configuration, and where it is.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct LoadError {
    place: String,
    problem: String,
}

impl LoadError {
    fn new(place: impl ToString, problem: impl ToString) -> LoadError {
        LoadError { place: place.to_string(), problem: problem.to_string() }
    }
}

impl Config {
    /// Reads `[file] [-] [--directive value ...]`. The file comes first, then `stdin` if the first
    /// or last argument is `-`, then the flags; the last word on a directive wins.
    pub fn from_arguments(arguments: &[OsString], stdin: impl Read) -> Result<Self, LoadError> {
        let mut loader = Loader::new(Config::default());
        let mut arguments = arguments;
        if let [file, rest @ ..] = arguments
            && !file.as_bytes().starts_with(b"-")
        {
            let path = loader.config.dir.join(file);
            loader.read_file(&path)?;
            loader.config.config_file = Some(path);
            arguments = rest;
        }
        if let Some(flags) =
            arguments.strip_prefix(&["-".into()]).or(arguments.strip_suffix(&["-".into()]))
        {
            loader.read("standard input", stdin)?;
            arguments = flags;
        }
        for words in group_flags(arguments)? {
            loader.apply("command line", &words)?;
        }
        Ok(loader.config)
    }

    /// This configuration with more lines read into it.
    pub fn with_lines(self, lines: &[Line]) -> Result<Self, LoadError> {
        let mut loader = Loader::new(self);
        lines.iter().try_for_each(|words| loader.apply("directives", words))?;
        Ok(loader.config)
    }
}

/// The words of a line, from the directive's name on.
pub type Line = Vec<Vec<u8>>;

/// The line that gives `name` a value, which is taken as it is unless it stands for several words.
pub fn line_of(name: &str, value: &[u8]) -> Line {
    let has_words = ["user", "rename-command"].iter().any(|it| it.eq_ignore_ascii_case(name));
    let values =
        if has_words { split_words(value).unwrap_or_default() } else { vec![value.to_vec()] };
    [name.into()].into_iter().chain(values).collect()
}

/// Turns flags into the lines that they stand for.
pub fn group_flags(arguments: &[OsString]) -> Result<Vec<Line>, LoadError> {
    let refuse = |problem| LoadError::new("command line", problem);
    let mut lines: Vec<Line> = Vec::new();
    let is_bare_save =
        |line: &[Vec<u8>]| matches!(line, [name] if name.eq_ignore_ascii_case(b"save"));
    for argument in arguments.iter().map(|argument| argument.as_bytes()) {
        match (argument.strip_prefix(b"--"), lines.last_mut()) {
            (None, Some(line)) => line.push(argument.to_vec()),
            // A directive's first value may itself start with dashes.
            (Some(_), Some(line)) if line.len() == 1 && !is_bare_save(line) => {
                line.push(argument.to_vec());
            }
            (Some(flag), _) => lines.push(match flag.iter().position(|b| b"= ".contains(b)) {
                Some(at) if flag[at] == b'=' => vec![flag[..at].to_vec(), flag[at + 1..].to_vec()],
                _ => split_words(flag).ok_or_else(|| refuse("unbalanced quotes".to_owned()))?,
            }),
            (None, None) => {
                let argument = argument.escape_ascii();
                return Err(refuse(format!("expected a --directive, found '{argument}'")));
            }
        }
    }
    for line in lines.iter_mut().filter(|line| is_bare_save(line)) {
        line.push(Vec::new());
    }
    Ok(lines)
}

struct Loader {
    config: Config,
    /// The first `save` line replaces the default, and later ones add to it.
    has_save_line: bool,
    depth: usize,
    /// The users that included files have declared.
    included_users: Vec<Vec<u8>>,
}

impl Loader {
    fn new(config: Config) -> Self {
        Self { config, has_save_line: false, depth: 0, included_users: Vec::new() }
    }

    fn read_file(&mut self, path: &Path) -> Result<(), LoadError> {
        let file = File::open(path).map_err(|error| LoadError::new(path.display(), error))?;
        self.read(&path.display().to_string(), file)
    }

    fn read(&mut self, source: &str, text: impl Read) -> Result<(), LoadError> {
        let text = read_text(text).map_err(|error| LoadError::new(source, error))?;
        for (index, line) in lines(&text).enumerate() {
            let place = format!("{source}, line {}", index + 1);
            let words =
                line_words(line).ok_or_else(|| LoadError::new(&place, "unbalanced quotes"))?;
            self.apply(&place, &words)?;
        }
        Ok(())
    }

    /// Errors name the directive and never quote its value, which may be a password.
    fn apply(&mut self, place: &str, words: &[Vec<u8>]) -> Result<(), LoadError> {
        let Some((name, values)) = words.split_first() else { return Ok(()) };
        let name = name.to_ascii_lowercase().escape_ascii().to_string();
        let refuse = |problem: &str| {
            let hint = match values.iter().any(|value| value.starts_with(b"#")) {
                true => " (a comment needs a line of its own)",
                false => "",
            };
            LoadError::new(place, format!("'{name}': {problem}{hint}"))
        };
        match (name.as_str(), values) {
            ("include", [_]) if self.depth == MAX_INCLUDE_DEPTH => {
                return Err(refuse("nested too deeply; does a file include itself?"));
            }
            ("include", [pattern]) => self.include(place, pattern)?,
            ("user", [_, ..]) => self.declare_user(values),
            ("rename-command", [old, new]) => {
                self.config.renamed_commands.push((old.clone(), new.clone()));
            }
            ("loadmodule", _) => return Err(refuse("Larder cannot load modules")),
            (name, _) if STATEMENTS.contains(&name) => {
                return Err(refuse("wrong number of arguments"));
            }
            (name, _) if SKIPPED.contains(&name) => {}
            (name, _) if let Some((_, only)) = ONLY_AS.iter().find(|(other, _)| *other == name) => {
                check_only_value(&values.join(&b' '), only).map_err(|it| refuse(&it))?;
            }
            (name, _) => match Directive::on_line(name.as_bytes()) {
                Some(directive) => self.assign(directive, values).map_err(|it| refuse(&it))?,
                None => {
                    let problem = format!("unknown directive; did you mean '{}'?", nearest(name));
                    return Err(refuse(&problem));
                }
            },
        }
        Ok(())
    }

    /// The main file may declare an included user again, as `CONFIG REWRITE` has to.
    fn declare_user(&mut self, words: &[Vec<u8>]) {
        let name = &words[0];
        if self.depth > 0 {
            self.included_users.push(name.clone());
        } else if let Some(index) = self.included_users.iter().position(|other| other == name) {
            self.included_users.swap_remove(index);
            self.config.users.retain(|earlier| earlier[0] != *name);
        }
        self.config.users.push(words.to_vec());
    }

    fn assign(&mut self, directive: &Directive, values: &[Vec<u8>]) -> Result<(), String> {
        // A bare `save` is Redis's other way to write `save ""`.
        let lacks_value = values.is_empty() && directive.name != "save";
        if lacks_value || (values.len() > 1 && !directive.is_list) {
            return Err("wrong number of arguments".into());
        }
        if self.depth > 0 && !self.config.included.contains(&directive.name) {
            self.config.included.push(directive.name);
        }
        let mut value = values.join(&b' ');
        if directive.name == "save"
            && std::mem::replace(&mut self.has_save_line, true)
            && !value.is_empty()
            && !self.config.save.is_empty()
        {
            value = [(directive.get)(&self.config), value].join(&b' ');
        }
        directive.assign(&mut self.config, &value)
    }

    /// A pattern may match nothing, but a plain path must exist.
    fn include(&mut self, place: &str, pattern: &[u8]) -> Result<(), LoadError> {
        let path = OsStr::from_bytes(pattern);
        let paths = if pattern.iter().any(|byte| b"*?[".contains(byte)) {
            let folder = ::glob::Pattern::escape(&self.config.dir.to_string_lossy());
            ::glob::glob(&Path::new(&folder).join(path).to_string_lossy())
                .map_err(|error| LoadError::new(place, error))?
                .collect::<Result<_, _>>()
                .map_err(|error| LoadError::new(place, error))?
        } else {
            vec![self.config.dir.join(path)]
        };
        self.depth += 1;
        paths.iter().try_for_each(|path| self.read_file(path))?;
        self.depth -= 1;
        Ok(())
    }
}

fn nearest(unknown: &str) -> &'static str {
    let known = Directive::all().flat_map(Directive::names).chain(STATEMENTS);
    let likeness = |name| strsim::jaro_winkler(unknown, name);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Result<Config, String> {
        let arguments: Vec<_> = arguments.iter().map(OsString::from).collect();
        Config::from_arguments(&arguments, stdin.as_ref()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for end in ["\n", "\r\n", "\r"] {
            let text =
                "\u{feff}PORT 7\n\n  # it's a comment\n\tMaxMemory\t1MB \nrequirepass \"a b\\x21\"";
            let text = text.replace('\n', end);
            let wide = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
            for bytes in [wide(u16::to_le_bytes), wide(u16::to_be_bytes), text.clone().into_bytes()]
            {
                let config = load(&["-"], bytes).unwrap();
                assert_eq!((config.port, config.maxmemory), (7, 1 << 20));
                assert_eq!(config.requirepass, b"a b!");
            }
        }
        assert_eq!(load(&["-"], b"# caf\xe9\nrequirepass \xe9").unwrap().requirepass, b"\xe9");
    }

    #[test]
    fn valkeys_own_directives_are_taken_skipped_or_refused() {
        let text = "primaryauth secret\nrdb-version-check relaxed\nimport-mode no";
        assert_eq!(load(&["-"], text).unwrap().masterauth, b"secret");
        assert!(load(&["-"], "import-mode yes").err().unwrap().ends_with("supports only 'no'"));
    }

    #[test]
    fn flags_take_every_form_and_outrank_the_file() {
        let flags = ["--port", "8", "--timeout=3", "--hz 20", "--requirepass", "--x", "-"];
        let config = load(&flags, "port 7").unwrap();
        assert_eq!((config.port, config.timeout, config.hz), (8, 3, 20));
        assert_eq!(config.requirepass, b"--x");
    }

    #[test]
    fn save_lines_add_up_until_an_empty_one() {
        let points = |flags: &[&str]| load(flags, "save 1 2\nsave 3 4").unwrap().save.len();
        assert_eq!(points(&["-"]), 2);
        assert_eq!(points(&["-", "--save 900 1", "--save", "5 6"]), 4);
        assert_eq!(points(&["-", "--save", ""]), 0);
        assert_eq!(points(&["-", "--save", "--port", "1"]), 0);
    }

    #[test]
    fn faults_name_their_place_and_cause() {
        for (text, expected) in [
            ("\nmaxmemroy 1", "line 2: 'maxmemroy': unknown directive; did you mean 'maxmemory'?"),
            ("port 1 # mine", "wrong number of arguments (a comment needs a line of its own)"),
            ("requirepass \"open", "line 1: unbalanced quotes"),
            ("p\0o\0", "save it as UTF-8"),
            ("socket-mark-id 1", "this version of Larder supports only '0'"),
            ("loadmodule a.so", "Larder cannot load modules"),
        ] {
            let error = load(&["-"], text).err().unwrap();
            assert!(error.ends_with(expected), "{error}");
        }
    }

    #[test]
    fn includes_follow_patterns_and_cannot_loop() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
        write("a.conf", "port 1\nhz 5");
        write("b.conf", "port 2");
        write("loop", "include loop");
        let including = |what| load(&["-"], format!("dir {:?}\ninclude {what}", folder.path()));

        let config = including("*.conf").unwrap();
        assert_eq!((config.port, config.hz), (2, 5));
        assert!(including("loop").err().unwrap().contains("include itself"));
        assert!(including("absent").err().unwrap().contains("absent: No such file"));
    }
}
