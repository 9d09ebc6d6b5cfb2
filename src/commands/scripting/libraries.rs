//! Function libraries: reading their source, and changing the set of them all at once or not at
//! all.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use larder_resp::split_words;

use super::execution::Loader;
use super::{Scripts, failure};
use crate::commands::prelude::*;
use crate::script::{Engine, Function, Kind, check_name};

pub struct Library {
    pub name: Box<[u8]>,
    pub source: Arc<[u8]>,
    pub functions: Vec<Function>,
}

#[derive(Default)]
pub struct Libraries {
    by_name: BTreeMap<Box<[u8]>, Library>,
    /// By name in lower case.
    functions: HashMap<Vec<u8>, Function>,
}

/// What becomes of the libraries that are there when others are loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// They stay, and a name that is taken is an error.
    Append,
    /// The same, for a dump. Only the error differs.
    AppendDump,
    /// Those of the same name give way.
    Replace,
    /// All give way.
    Flush,
}

impl Libraries {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn function_count(&self) -> usize {
        self.iter().map(|library| library.functions.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.iter().map(|library| library.source.len() + size_of_val(&*library.functions)).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Library> {
        self.by_name.values()
    }

    pub fn function(&self, name: &[u8]) -> Option<&Function> {
        self.functions.get(&name.to_ascii_lowercase())
    }

    fn remove(&mut self, name: &[u8]) -> Option<Library> {
        let library = self.by_name.remove(name)?;
        for function in &library.functions {
            self.functions.remove(&function.name.to_ascii_lowercase());
        }
        Some(library)
    }

    fn insert(&mut self, library: Library) {
        for function in &library.functions {
            self.functions.entry(function.name.to_ascii_lowercase()).or_insert(function.clone());
        }
        self.by_name.insert(library.name.clone(), library);
    }

    fn check_functions(&self, functions: &[Function]) -> Outcome {
        match functions.iter().find(|function| self.function(&function.name).is_some()) {
            Some(taken) => {
                Err(CommandError::quoting("ERR Function ", &taken.name, " already exists"))
            }
            None => Ok(()),
        }
    }

    /// Takes in all of `new` or none, and leaves there the libraries that are not in use.
    fn merge(&mut self, new: &mut Libraries, policy: Policy) -> Outcome {
        if policy == Policy::Flush {
            mem::swap(self, new);
            return Ok(());
        }
        let mut replaced = Libraries::default();
        new.iter()
            .filter_map(|library| self.remove(&library.name))
            .for_each(|it| replaced.insert(it));
        let outcome = new.iter().try_for_each(|library| self.check_functions(&library.functions));
        let kept = if outcome.is_ok() { mem::replace(new, replaced) } else { replaced };
        kept.by_name.into_values().for_each(|library| self.insert(library));
        outcome
    }
}

impl Scripts {
    pub fn library_sources(&self) -> Vec<Arc<[u8]>> {
        self.libraries.lock().iter().map(|library| library.source.clone()).collect()
    }

    /// The caller must be roaming, or alone in the server.
    pub fn flush_libraries(&self) {
        *self.libraries.lock() = Libraries::default();
        self.stop_engine(Kind::Function);
    }
}

impl Context<'_> {
    /// Loads all of `sources` or none. The unit must be roaming, or alone in the server.
    pub fn load_libraries(&self, sources: &[impl AsRef<[u8]>], policy: Policy) -> Outcome {
        let scripts = &self.server.scripts;
        scripts.with_engine(Kind::Function, &mut Loader::new(self.server), |engine, host| {
            let mut new = Libraries::default();
            let outcome = sources.iter().map(AsRef::as_ref).try_for_each(|source| {
                let name = library_name(source)?;
                let is_in = |libraries: &Libraries| libraries.by_name.contains_key(&name[..]);
                let may_replace = matches!(policy, Policy::Replace | Policy::Flush);
                if is_in(&new) || (!may_replace && is_in(&scripts.libraries.lock())) {
                    let quote = if policy == Policy::Append { "'" } else { "" };
                    return Err(format!(
                        "ERR Library {quote}{}{quote} already exists",
                        name.escape_ascii()
                    )
                    .into());
                }
                host.started = (self.client.handle.id != 0).then(Instant::now);
                let functions = register(engine, host, source)?;
                let outcome = new.check_functions(&functions);
                new.insert(Library { name: name.into(), source: source.into(), functions });
                outcome
            });
            let outcome = outcome.and_then(|()| scripts.libraries.lock().merge(&mut new, policy));
            engine.release(new.iter().flat_map(|it| &it.functions).map(|it| it.code), host);
            outcome
        })
    }

    pub(super) fn delete_library(&self, name: &[u8]) -> Outcome {
        let scripts = &self.server.scripts;
        let library =
            scripts.libraries.lock().remove(name).ok_or(error("ERR Library not found"))?;
        scripts.with_engine(Kind::Function, &mut Loader::new(self.server), |engine, host| {
            engine.release(library.functions.iter().map(|function| function.code), host);
            Ok(())
        })
    }
}

fn register(engine: &mut Engine, host: &mut Loader, source: &[u8]) -> Outcome<Vec<Function>> {
    let code = &source[memchr::memchr(b'\n', source).unwrap_or_default()..];
    let top_level =
        engine.compile(code, host).map_err(|it| failure("Error compiling function: ", &it))?;
    let functions = engine
        .register(top_level, host)
        .map_err(|it| failure("Error registering functions: ", &it))?;
    if functions.is_empty() { Err(error("ERR No functions registered")) } else { Ok(functions) }
}

/// Reads the first line, `#!lua name=...`.
pub(super) fn library_name(source: &[u8]) -> Outcome<Vec<u8>> {
    if !source.starts_with(b"#!") {
        return Err(error("ERR Missing library metadata"));
    }
    let words = memchr::memchr(b'\n', source).and_then(|end| split_words(&source[..end]));
    let words = words.ok_or(error("ERR Invalid library metadata"))?;
    let mut name = None;
    for word in &words[1..] {
        let given = word.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, given) = given.ok_or_else(|| failure("Invalid metadata value given: ", word))?;
        if name.replace(given).is_some() {
            return Err(error(
                "ERR Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = name.ok_or(error("ERR Library name was not given"))?;
    check_name(name).map_err(error)?;
    match &words[0][2..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok(name.to_vec()),
        engine => Err(CommandError::quoting("ERR Engine '", engine, "' not found")),
    }
}
