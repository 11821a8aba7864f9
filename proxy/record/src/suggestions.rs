//! The commands that an answer suggests. Each reads the logs that the answer was made from.

use std::ffi::OsStr;

use crate::display::{shell_word, short_id};

/// The default is for the default log folder, which no command has to name.
#[derive(Clone, Default)]
pub struct Suggestions {
    /// Each is a word of a shell's command.
    logs: Vec<String>,
    settings_files: Vec<String>,
}

impl Suggestions {
    pub fn for_logs(logs: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { logs: logs.into_iter().map(shell_word).collect(), settings_files: Vec::new() }
    }

    /// Without them, a suggested `pin` would change every client's settings.
    pub fn for_settings(self, files: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { settings_files: files.into_iter().map(shell_word).collect(), ..self }
    }

    /// `words` are a reader and its flags, as in `tail --failed`.
    pub fn reader(&self, words: &str) -> String {
        let logs: String = self.logs.iter().map(|word| format!(" {word}")).collect();
        format!("mcpblame {words}{logs}")
    }

    pub fn diagnose(&self, server: &str) -> String {
        // Beside other logs, a bare name would be taken for one more of them.
        let flag = if self.logs.is_empty() { "" } else { "--server=" };
        self.reader(&format!("diagnose {flag}{}", shell_word(server)))
    }

    pub fn show(&self, id: &str) -> String {
        self.reader(&format!("show {}", shell_word(short_id(id))))
    }

    pub fn accept(&self, server: &str) -> String {
        self.reader(&format!("accept {}", shell_word(server)))
    }

    /// Without a release, it goes back to the one that worked.
    pub fn pin(&self, server: &str, release: Option<&str>) -> String {
        self.on_settings("pin", server, release)
    }

    /// Without a release, it tries the newest.
    pub fn trial(&self, server: &str, release: Option<&str>) -> String {
        self.on_settings("try", server, release)
    }

    fn on_settings(&self, command: &str, server: &str, release: Option<&str>) -> String {
        let words = [server].into_iter().chain(release).map(shell_word);
        let logs = self.logs.iter().map(|word| format!("--logs {word}"));
        let files = self.settings_files.iter().map(|word| format!("--file {word}"));
        format!("mcpblame {command} {}", Vec::from_iter(words.chain(logs).chain(files)).join(" "))
    }
}
