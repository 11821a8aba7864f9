//! Where the user's own files name a tool: permission rules, lists of tools, subagents, skills,
//! commands and instructions. They are only ever read.

mod places;
mod prose;
mod reference;
mod rules;

use std::cell::OnceCell;

use mcpblame_record::display::line_at;
use mcpblame_store::{Problem, files};

use crate::clients::syntax::Syntax;
use crate::clients::{Machine, Settings};
use places::{FileKind, Place};
pub use reference::{Effect, Named, Reference, Scope};

const MAX_RULES_BYTES: u64 = 16 << 20;
const MAX_PROSE_BYTES: u64 = 1 << 20;

type Prose = (Place, String);

#[derive(Default)]
pub struct UserFiles {
    rules: Vec<Reference>,
    problems: Vec<Problem>,
    /// There may be thousands, so they are read only once a tool has gone.
    prose_places: Vec<Place>,
    prose: OnceCell<(Vec<Prose>, Vec<Problem>)>,
}

fn text_of(place: &Place, max_bytes: u64) -> Result<String, Problem> {
    files::read(&place.path, max_bytes).map_err(|error| Problem {
        file: place.path.display().to_string(),
        line: None,
        cause: error.root_cause().to_string(),
    })
}

impl UserFiles {
    pub fn read(settings: &Settings, only_here: bool) -> Self {
        let projects = settings
            .projects
            .iter()
            .filter(|path| !only_here || settings.is_this_project(Some(path)));
        let (of_rules, prose_places): (Vec<_>, _) = places::all(&Machine::this(), projects)
            .partition(|place| place.kind == FileKind::Rules);
        let mut all = Self { prose_places, ..Self::default() };
        for file in settings.files.iter().filter(|file| !file.place.is_plugin) {
            let scope = Scope { client: file.place.client, project: file.place.project.clone() };
            all.add_rules(
                &Place { path: file.place.path.clone(), scope, kind: FileKind::Rules },
                file.source().text,
            );
        }
        for place in of_rules.iter().flat_map(Place::files) {
            match text_of(&place, MAX_RULES_BYTES) {
                Ok(text) => all.add_rules(&place, &text),
                Err(problem) => all.problems.push(problem),
            }
        }
        all
    }

    fn add_rules(&mut self, place: &Place, text: &str) {
        match Syntax::of(&place.path).parse(text) {
            Ok(document) => self.rules.extend(rules::all_in(&document, text, place)),
            Err((at, cause)) => {
                let (file, line) =
                    (place.path.display().to_string(), Some(line_at(text, at) as u64));
                self.problems.push(Problem { file, line, cause });
            }
        }
    }

    /// Of the files that have been read so far.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().chain(self.prose.get().into_iter().flat_map(|(_, problems)| problems))
    }

    /// The rules and the prose that name this tool, for a server whose entry has this scope.
    pub fn naming(&self, tool: Named<'_>, scope: &Scope) -> Vec<Reference> {
        let (texts, _) = self.prose.get_or_init(|| {
            let (mut texts, mut problems) = (Vec::new(), Vec::new());
            for place in self.prose_places.iter().flat_map(Place::files) {
                match text_of(&place, MAX_PROSE_BYTES) {
                    Ok(text) => texts.push((place, text)),
                    Err(problem) => problems.push(problem),
                }
            }
            (texts, problems)
        });
        let texts = texts.iter().filter(|(place, _)| place.scope.meets(scope));
        let in_prose = texts.flat_map(|(place, text)| prose::naming(tool, text, place));
        self.rules_naming(tool, scope).cloned().chain(in_prose).collect()
    }

    pub fn rules_naming(&self, tool: Named<'_>, scope: &Scope) -> impl Iterator<Item = &Reference> {
        let spellings = tool.spellings();
        self.rules.iter().filter(move |rule| rule.scope.meets(scope) && rule.matches(&spellings))
    }
}
