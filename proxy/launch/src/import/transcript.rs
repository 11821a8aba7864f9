//! The calls in Claude Code's transcript of a conversation. They have the arguments and results that
//! its logs lack. Without the arguments, far less of an error's text can be kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use mcpblame_record::Timestamp;
use mcpblame_record::json::Json;
use mcpblame_record::micros::SECOND;
use mcpblame_record::text::lossy;
use mcpblame_store::entries;

/// The client's time for something, and ours, lie this close together.
pub(super) const SAME_MOMENT_MICROS: i64 = SECOND;

pub(super) struct ToolUse {
    id: String,
    /// `mcp__SERVER__TOOL`.
    pub(super) name: String,
    asked: Timestamp,
    pub(super) answered: Option<Timestamp>,
    /// These two are JSON.
    pub(super) arguments: String,
    pub(super) content: Option<String>,
    pub(super) is_error: bool,
}

impl ToolUse {
    /// The model asks before the client calls, and hears the answer after.
    pub(super) fn is_of(&self, server: &str, tool: &str, start: Timestamp) -> bool {
        let is_open = self.asked <= start.plus_micros(super::SAME_MOMENT_MICROS)
            && self.answered.is_none_or(|it| it >= start);
        is_open && plain(&self.name) == plain(&format!("mcp__{server}__{tool}"))
    }

    /// How well its result fits an answer in the log. Zero if it is another.
    pub(super) fn fit(&self, error: Option<&str>) -> u8 {
        let Some(content) = &self.content else { return 1 };
        let quotes = |error: &str| {
            let texts = Json::whole(content.as_bytes()).tokens();
            texts.filter_map(|it| it.0.as_str()).any(|it| it.contains(error))
        };
        match error {
            _ if error.is_some() != self.is_error => 0,
            Some(error) if quotes(error) => 3,
            _ => 2,
        }
    }
}

#[derive(Default)]
pub(super) struct Transcript {
    pub(super) client_version: Option<String>,
    pub(super) folder: Option<PathBuf>,
    pub(super) uses: Vec<ToolUse>,
}

impl Transcript {
    pub(super) fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let [time, version, folder, message] =
            Json::whole(line).pick(["timestamp", "version", "cwd", "message"]);
        self.folder = self.folder.take().or_else(|| Some(folder?.as_str()?.as_ref().into()));
        self.client_version =
            self.client_version.take().or_else(|| Some(version?.as_str()?.into()));
        let time = Timestamp::parse(&time?.as_str()?)?;
        for block in message?.get("content")?.elements() {
            let [id, name, input, answers, content, is_error] =
                block.pick(["id", "name", "input", "tool_use_id", "content", "is_error"]);
            let [id, name, answers] = [id, name, answers].map(|it| it.and_then(Json::as_str));
            let spelt = |json: Option<Json<'_>>| json.map(|it| lossy(it.raw()).into_owned());
            if let Some((id, name)) = id.zip(name).filter(|it| it.1.starts_with("mcp__")) {
                let arguments = spelt(input).unwrap_or("{}".into());
                self.uses.push(ToolUse {
                    id: id.into(),
                    name: name.into(),
                    asked: time,
                    answered: None,
                    arguments,
                    content: None,
                    is_error: false,
                });
            } else if let Some(own) =
                answers.and_then(|id| self.uses.iter_mut().rfind(|it| it.id == id))
            {
                (own.answered, own.content) = (Some(time), spelt(content));
                own.is_error = is_error.and_then(Json::as_bool) == Some(true);
            }
        }
        Some(())
    }
}

pub(super) struct Transcripts {
    /// By conversation: its own file, and those of its subagents.
    files: BTreeMap<String, Vec<PathBuf>>,
    last: Option<(Vec<String>, Transcript)>,
}

impl Transcripts {
    pub(super) fn new(folder: &Path) -> Self {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for path in entries(folder).iter().flat_map(|project| entries(project)) {
            let own = files
                .entry(path.file_stem().unwrap_or_default().to_string_lossy().into_owned())
                .or_default();
            own.extend(if path.is_dir() { entries(&path.join("subagents")) } else { vec![path] });
        }
        Self { files, last: None }
    }

    /// Of all these conversations together. It is empty if there is none.
    pub(super) fn load(&mut self, conversations: &BTreeSet<&str>) -> &Transcript {
        self.last.take_if(|it| !it.0.iter().eq(conversations));
        let read = || {
            let mut transcript = Transcript::default();
            let paths = conversations.iter().filter_map(|it| self.files.get(*it)).flatten();
            let files = paths.filter_map(|it| File::open(it).ok());
            for line in
                files.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
            {
                transcript.add_line(&line);
            }
            transcript.uses.sort_by_key(|it| it.asked);
            (conversations.iter().map(ToString::to_string).collect(), transcript)
        };
        &self.last.get_or_insert_with(read).1
    }
}

/// As Claude Code spells a server's key in a folder's or a tool's name, more or less.
pub(super) fn plain(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric(), "-")
}
