//! One entry of a settings file, on its way through some edits.

use std::rc::Rc;

use crate::clients::edit::{Source, Splice, quoted};
use crate::clients::{Entry, SettingsFile};

pub(super) const ODD: &str = "it is written in a form that cannot be changed and changed back";

/// Or why it is left as it is.
pub(super) type Edited = Result<Draft, String>;

#[derive(Clone)]
pub(super) struct Draft {
    pub(super) file: Rc<SettingsFile>,
    pub(super) index: usize,
}

impl Draft {
    pub(super) fn entry(&self) -> &Entry {
        &self.file.entries[self.index]
    }

    pub(super) fn source(&self) -> Source<'_> {
        self.file.source()
    }

    /// The file must still parse, and hold the same entries.
    pub(super) fn spliced(&self, splices: Option<Vec<Splice>>) -> Edited {
        let file = splices.and_then(|splices| self.file.with_text(self.source().spliced(splices)));
        let file = file.filter(|it| it.entries.len() == self.file.entries.len()).ok_or(ODD)?;
        Ok(Self { file: file.into(), index: self.index })
    }

    /// `words` has the command too, which stays as it is.
    pub(super) fn with_words(&self, words: &[String]) -> Edited {
        let (old, spelt) = (self.entry().words(), self.source().spelt_arguments(self.entry()));
        let spell = |word: &String| {
            let known = old[1..].iter().position(|it| it == word);
            known.map_or_else(|| quoted(word), |at| spelt[at].clone())
        };
        let new: Vec<_> = words[1..].iter().map(spell).collect();
        let draft = self.spliced(self.source().set_arguments(self.entry(), &new))?;
        if draft.entry().words() == words { Ok(draft) } else { Err(ODD.into()) }
    }

    /// What `undo` makes of `self` must be `old`, byte for byte.
    pub(super) fn if_undone_by(self, old: &Self, undo: impl FnOnce(&Self) -> Edited) -> Edited {
        match undo(&self) {
            Ok(undone) if undone.source().text == old.source().text => Ok(self),
            _ => Err(ODD.into()),
        }
    }
}
