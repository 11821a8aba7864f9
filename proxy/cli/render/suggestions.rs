//! The commands that a screen suggests. Each reads the logs that the screen was made from.

use mcpblame_record::display::{shell_word, short_id};

/// Holds the words that name the logs. There are none for the default folder.
#[derive(Clone, Copy)]
pub(crate) struct Suggestions<'a>(pub(crate) &'a str);

impl Suggestions<'_> {
    pub(crate) fn diagnose(self, server: &str) -> String {
        match self.0 {
            "" => format!("mcpblame diagnose {}", shell_word(server)),
            logs => format!("mcpblame diagnose {logs} --server={}", shell_word(server)),
        }
    }

    pub(crate) fn show(self, id: &str) -> String {
        self.with_logs("show", &short_id(id))
    }

    pub(crate) fn accept(self, server: &str) -> String {
        self.with_logs("accept", server)
    }

    fn with_logs(self, command: &str, word: &str) -> String {
        format!("mcpblame {command} {} {}", shell_word(word), self.0).trim_end().to_owned()
    }
}
