//! Reads a settings file, and replaces it so that only its text changes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use mcpblame_store::Problem;

use super::edit::Source;
use super::entry::{self, Entry};
use super::locations::{Machine, SettingsLocation};
use super::syntax::{Node, Syntax, Value};

const MAX_BYTES: u64 = 256 << 20;
/// Begins the name of a file that is about to replace settings.
const STAGED: &str = ".mcpblame-new-";
const UNKNOWN_FORMAT: &str = "these settings are in a format that mcpblame does not know. It reads JSON and \
    TOML with a table of servers under `mcpServers`, `servers`, `mcp_servers`, `context_servers` or `mcp`";

pub struct SettingsFile {
    pub place: SettingsLocation,
    pub bytes: Vec<u8>,
    pub entries: Vec<Entry>,
    /// Those that its client has been used in.
    pub(super) projects: Vec<PathBuf>,
    text: String,
    encoding: &'static Encoding,
    syntax: Syntax,
}

impl SettingsFile {
    pub fn named(path: &Path) -> Result<Self, Problem> {
        Self::read(SettingsLocation::named(path, &[]))
    }

    pub(super) fn read(place: SettingsLocation) -> Result<Self, Problem> {
        let problem =
            |line, cause: String| Problem { file: place.path.display().to_string(), line, cause };
        let bytes = match place.takes_hook && !place.path.exists() {
            true => Vec::new(),
            false => read_bytes(&place.path).map_err(|error| problem(None, error.to_string()))?,
        };
        let (text, encoding, _) = UTF_8.decode(&bytes);
        let text = text.into_owned();
        if place.path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
            return Err(problem(None, UNKNOWN_FORMAT.into()));
        }
        let syntax = Syntax::of(&place.path);
        let document = syntax.parse(&text).map_err(|(at, cause)| {
            let line = mcpblame_record::display::line_at(&text, at);
            problem(Some(line as u64), cause)
        })?;
        // A client's own file may simply have no servers yet.
        let has_servers_elsewhere = document.get("mcpServers").is_some() && !place.is_plugin;
        let is_foreign =
            place.client.is_none() && !matches!(&document.value, Value::Table(it) if it.is_empty());
        let entries = match entries_in(&document, &place) {
            None if has_servers_elsewhere || (is_foreign && !text.trim().is_empty()) => {
                return Err(problem(None, UNKNOWN_FORMAT.into()));
            }
            entries => entries.unwrap_or_default(),
        };
        let projects = document.get("projects").into_iter().flat_map(Node::members);
        let projects =
            projects.filter(|_| place.project.is_none()).map(|it| (&it.key).into()).collect();
        let file = Self { entries, projects, place, bytes, text, encoding, syntax };
        match file.encode(&file.text) == file.bytes {
            true => Ok(file),
            false => Err(Problem {
                file: file.place.path.display().to_string(),
                line: None,
                cause: format!("not valid {}", encoding.name()),
            }),
        }
    }

    /// As the file was saved, with its byte order mark. The library writes no UTF-16.
    fn encode(&self, text: &str) -> Vec<u8> {
        let mark = &self.bytes[..Encoding::for_bom(&self.bytes).map_or(0, |(_, length)| length)];
        let rest = match self.encoding {
            it if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            it if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            it => it.encode(text).0,
        };
        [mark, &rest].concat()
    }

    /// The project that one of its entries is for.
    pub fn project_of<'a>(&'a self, entry: &'a Entry) -> Option<&'a PathBuf> {
        entry.project.as_ref().or(self.place.project.as_ref())
    }

    pub fn is_recorded_as(&self, entry: &Entry, name: &str) -> bool {
        entry.recorded_names(self.project_of(entry)).iter().any(|own| own == name)
    }

    /// Where the user's own rules for one of Claude Code's entries belong.
    pub fn claude_code_rules(&self, entry: &Entry) -> PathBuf {
        match self.project_of(entry).filter(|_| !self.place.is_plugin) {
            Some(project) => project.join(".claude/settings.local.json"),
            None => Machine::this().or_home("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"),
        }
    }

    pub(crate) fn source(&self) -> Source<'_> {
        Source { text: &self.text, syntax: self.syntax }
    }

    /// What it would be with other text. `None` if that cannot be parsed.
    pub fn with_text(&self, text: String) -> Option<Self> {
        let entries = entries_in(&self.syntax.parse(&text).ok()?, &self.place).unwrap_or_default();
        let (bytes, projects) = (self.encode(&text), self.projects.clone());
        Some(Self { place: self.place.clone(), bytes, entries, projects, text, ..*self })
    }

    /// A code page is a guess, so only ASCII is added to one.
    pub fn can_hold(&self, text: &str) -> bool {
        text.is_ascii() || self.encoding.output_encoding() == UTF_8
    }

    /// By rename, at the end of any symbolic links. The new text waits in `staging`, so that a kill
    /// leaves no copy of its secrets in a project. Only another file system has it wait beside the file.
    pub fn replace_with(&self, bytes: &[u8], staging: &Path) -> anyhow::Result<()> {
        // Only a file that is there for the hook alone is ever made or deleted.
        if self.bytes.is_empty() && !self.place.path.exists() {
            self.place.path.parent().map(fs::create_dir_all).transpose()?;
            return Ok(fs::File::create_new(&self.place.path)?.write_all(bytes)?);
        }
        let target = self.place.path.canonicalize()?;
        if bytes.is_empty() && read_bytes(&target)? == self.bytes {
            return Ok(fs::remove_file(target)?);
        }
        let folder = target.parent().context("it has no folder")?;
        let is_left_over = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(STAGED.as_bytes()))
        };
        let all = [staging, folder].into_iter().flat_map(mcpblame_store::entries);
        all.filter(is_left_over).for_each(|it| _ = fs::remove_file(it));
        let is_elsewhere = |error: &anyhow::Error| {
            error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == io::ErrorKind::CrossesDevices)
        };
        match self.replace_from(staging, &target, bytes) {
            Err(error) if is_elsewhere(&error) => self.replace_from(folder, &target, bytes),
            replaced => replaced,
        }
    }

    fn replace_from(&self, folder: &Path, target: &Path, bytes: &[u8]) -> anyhow::Result<()> {
        let metadata = target.metadata()?;
        ensure!(!metadata.permissions().readonly(), "it is read-only");
        let mut new = tempfile::NamedTempFile::with_prefix_in(STAGED, folder)?;
        new.write_all(bytes)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let (made, old) = (new.as_file().metadata()?, &metadata);
            if (made.uid(), made.gid()) != (old.uid(), old.gid()) {
                fchown(new.as_file(), Some(old.uid()), Some(old.gid()))
                    .context("its owner cannot be kept")?;
            }
        }
        new.as_file().set_permissions(metadata.permissions())?;
        new.as_file().sync_all()?;
        if read_bytes(target)? != self.bytes {
            bail!("it has changed since it was read. Close the client, and run this again");
        }
        new.persist(target).map_err(|it| it.error)?;
        Ok(())
    }
}

fn entries_in(document: &Node, place: &SettingsLocation) -> Option<Vec<Entry>> {
    let Some(name) = &place.plugin_name else { return entry::all_in(document, place.is_plugin) };
    let is_it = |plugin: &&Node| plugin.get("name").and_then(Node::text) == Some(name);
    entry::all_in(document.get("plugins")?.items().iter().find(is_it)?, false)
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    match path.metadata()? {
        it if !it.is_file() => Err(io::Error::other("not a file")),
        it if it.len() > MAX_BYTES => Err(io::Error::other("larger than 256 MiB")),
        _ => fs::read(path),
    }
}
