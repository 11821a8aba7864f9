//! Follows a command through its launchers, shells and prefixes, to the server.

use mcpblame_record::registry::Registry;

use super::launch::{Fetch, Launch, Target};
use super::launchers::{Launcher, Role};
use super::names::{program, without_ending};
use super::options::Options;
use super::shell;
use super::spec::{Spec, is_path};

/// A command is followed through no more launchers than this.
const MAX_DEPTH: usize = 16;

/// What has been learnt on the way.
#[derive(Clone, Default)]
pub(super) struct Parser<'a> {
    fetches: Vec<Fetch<'a>>,
    folder: Option<&'a str>,
    is_remote: bool,
    doubt: Option<String>,
    depth: usize,
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        !value.starts_with('=') && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// Also where another launcher fetches it, as in `npx tsx@4.1.0`.
fn launcher_name(word: &str) -> String {
    let name = word.split(['@', '=', '[', '<', '>']).next().unwrap_or(word);
    let is_launcher = !name.contains(['/', '\\']) && Launcher::named(name).is_some();
    program(if is_launcher { name } else { word })
}

fn is_known(word: &str) -> bool {
    let name = program(word);
    !word.contains("://") && (Launcher::named(&name).is_some() || shell::is_shell(&name))
}

impl<'a> Parser<'a> {
    pub(super) fn command(mut self, words: &[&'a str]) -> Option<Launch<'a>> {
        self.depth += 1;
        let (&first, rest) = words.split_first().filter(|_| self.depth <= MAX_DEPTH)?;
        let name = launcher_name(first);
        if shell::is_shell(&name) {
            return match (*rest.first()?, shell::line(rest)) {
                (script, _) if !script.starts_with('-') && name != "cmd" => {
                    Some(self.found(&name, Target::Script(script), &rest[1..]))
                }
                (_, line) => self.line(line?),
            };
        }
        let read = Launcher::named(&name).and_then(|it| Options::read(it, rest));
        let Some(options) = read else {
            let target = if first.contains(['/', '\\']) {
                Target::Script(first)
            } else {
                Target::Program(first)
            };
            return Some(self.found("", target, rest));
        };
        let operands = &rest[options.length..];
        self.folder = options.last("FOLDER").or(self.folder);
        if let Some(flag) = options.unknown.filter(|_| options.role != Role::Image) {
            self.doubt.get_or_insert(format!("{flag} is no flag of {name} that mcpblame knows"));
        }
        match options.role {
            _ if options.last("CODE").is_some() => None,
            Role::Opaque => Some(self.found(&name, Target::Unknown, rest)),
            Role::Prefix(_) | Role::Remote(_) => {
                self.is_remote |= matches!(options.role, Role::Remote(_));
                let command =
                    &operands[operands.iter().take_while(|it| is_assignment(it)).count()..];
                match options.last("LINE") {
                    Some(line) => self.line(&[&[line], command].concat()),
                    None if self.is_remote && command.len() == 1 && command[0].contains(' ') => {
                        self.line(command)
                    }
                    None => self.command(command),
                }
            }
            Role::Image => {
                let pulls_always = options.last("PULL") == Some("always");
                let image = Target::Image { name: operands.first()?, pulls_always };
                // An image of a runtime may only be where a launcher fetches the server.
                let inside = Self { is_remote: true, ..self.clone() }.command(&operands[1..]);
                let inside = inside
                    .filter(|launch| !launch.fetches.is_empty() && launch.package().is_some());
                Some(inside.unwrap_or_else(|| self.found(&name, image, &[])))
            }
            Role::Container => Some(self.found(&name, Target::Container(operands.first()?), &[])),
            Role::Fetches(registry) => self.fetched(name, registry, &options, operands),
            Role::Runs => self.run(name, &options, operands),
        }
    }

    /// Only a launcher is trusted to be followed by a name. Any other word could be a secret.
    pub(super) fn line(mut self, line: &[&'a str]) -> Option<Launch<'a>> {
        let mut commands = shell::commands(line);
        for command in &mut commands {
            command.drain(..command.iter().take_while(|it| is_assignment(it)).count());
        }
        let starts_launcher = |it: &Vec<&str>| it.first().is_some_and(|first| is_known(first));
        let at = commands.iter().rposition(starts_launcher)?;
        if at + 1 < commands.len() {
            self.doubt.get_or_insert("another command follows it in the shell's line".into());
        }
        let moves = commands[..at].iter().rfind(|it| it.first() == Some(&"cd"));
        self.folder = moves.and_then(|it| it.last().copied()).or(self.folder);
        self.command(&commands[at])
    }

    fn fetched(
        mut self,
        launcher: String,
        registry: Registry,
        options: &Options<'a>,
        operands: &[&'a str],
    ) -> Option<Launch<'a>> {
        let (&operand, arguments) = operands.split_first()?;
        let mut fetch = Fetch::new(&launcher, registry, options);
        let is_given_apart = !fetch.packages.is_empty();
        // As in `npx tsx server.ts`, what is fetched may only be another launcher.
        if runs_something(operands) {
            // The server may still be a module or a program of a package that a flag names.
            let is_runner = |spec: &Spec<'_>| spec.is(&launcher_name(operand));
            fetch.beside.extend(fetch.packages.drain(..).filter(|spec| !is_runner(spec)));
            self.fetches.extend((!fetch.beside.is_empty()).then_some(fetch));
            return self.command(operands);
        }
        if !is_given_apart && (is_path(operand) || is_file(operand)) {
            return Some(self.found(&launcher, Target::Script(operand), arguments));
        }
        // These two go on reading their own flags after the package.
        let mut own = arguments.iter().take_while(|it| **it != "--");
        let is_naming = |it: &&&str| it.starts_with("--package") || it.starts_with("--version");
        let reads_on = launcher == "npm" || registry == Registry::Nuget;
        if let Some(flag) = own.find(is_naming).filter(|_| reads_on) {
            self.doubt
                .get_or_insert(format!("{flag} after its package may choose another release"));
        }
        if !is_given_apart {
            fetch.packages.push(Spec::new(Some(registry), operand));
        }
        fetch.program = is_given_apart.then_some(operand);
        let package = fetch.likeliest()?;
        let program = fetch.program;
        self.fetches.push(fetch);
        Some(self.found(&launcher, Target::Package { spec: package, program }, arguments))
    }

    fn run(
        mut self,
        launcher: String,
        options: &Options<'a>,
        operands: &[&'a str],
    ) -> Option<Launch<'a>> {
        if launcher == "uv" {
            self.fetches.push(Fetch::new(&launcher, Registry::Pypi, options));
        }
        if let Some(module) = options.last("MODULE") {
            if ["pipx", "uv"].contains(&module) {
                return self.command(&[&[module], operands].concat());
            }
            return Some(self.found(&launcher, Target::Module(module), operands));
        }
        let Some((&operand, arguments)) = operands.split_first() else {
            return Some(self.found(&launcher, Target::Script("."), &[]));
        };
        let target = match operand.strip_prefix("npm:") {
            _ if runs_something(operands) => return self.command(operands),
            Some(package) => {
                let mut fetch = Fetch::new(&launcher, Registry::Npm, options);
                let spec = Spec::new(Some(Registry::Npm), package);
                fetch.packages.push(spec);
                self.fetches.push(fetch);
                Target::Package { spec, program: None }
            }
            // After the colon comes the object in the file.
            None if operand.contains(".py:") => Target::Script(operand.rsplit_once(':')?.0),
            None if is_path(operand) || is_file(operand) => Target::Script(operand),
            None if operand.contains(['@', ':']) => {
                Target::Package { spec: Spec::new(None, operand), program: None }
            }
            None => Target::Program(operand),
        };
        Some(self.found(&launcher, target, arguments))
    }

    fn found(self, launcher: &str, target: Target<'a>, arguments: &[&'a str]) -> Launch<'a> {
        let Self { fetches, folder, is_remote, doubt, .. } = self;
        let (launcher, arguments) = (launcher.to_owned(), arguments.to_vec());
        Launch { launcher, target, arguments, fetches, folder, is_remote, doubt }
    }

    /// A tool that loads secrets, or a bridge, is given the server's command among its arguments.
    pub(super) fn behind(outer: &Launch<'a>) -> Option<Launch<'a>> {
        let Launch { arguments, fetches, folder, is_remote, doubt, .. } = outer.clone();
        let parser = Self { fetches, folder, is_remote, doubt, depth: 0 };
        let begins_command = |at: &usize| {
            let is_announced = *at > 0 && ["--", "--stdio"].contains(&arguments[at - 1]);
            let first = arguments[*at].split(' ').next().unwrap_or_default();
            let is_bridged = outer.is_bridge() && outer.bridged().is_none();
            (is_announced || is_bridged) && (is_known(first) || is_known(arguments[*at]))
        };
        let command = &arguments[(0..arguments.len()).find(begins_command)?..];
        match command[0].split_once(' ').is_some_and(|it| is_known(it.0)) {
            true => parser.line(&command[..1]),
            false => parser.command(command),
        }
    }
}

fn is_file(word: &str) -> bool {
    without_ending(word) != word && !word.contains("://") && !word.contains('@')
}

/// Whether the words are a launcher with something to run, and not a package of the same name.
fn runs_something(words: &[&str]) -> bool {
    let launcher = Launcher::named(&launcher_name(words[0])).filter(|_| !words[0].starts_with('@'));
    let options = launcher.and_then(|it| Options::read(it, &words[1..]));
    let leads_on = |role| {
        matches!(role, Role::Runs | Role::Fetches(_)) || launcher_name(words[0]) == "cross-env"
    };
    words.len() > 1 && options.is_some_and(|it| leads_on(it.role))
}

impl<'a> Fetch<'a> {
    fn new(launcher: &str, registry: Registry, options: &Options<'a>) -> Self {
        let specs =
            |meaning| options.all(meaning).map(|it| Spec::new(Some(registry), it.0)).collect();
        let first_package = options.all("PACKAGE").next().map(|it| it.1);
        Self {
            launcher: launcher.into(),
            registry,
            packages: specs("PACKAGE"),
            beside: specs("BESIDE"),
            program: None,
            is_locked: options.last("LOCK").is_some(),
            end_of_flags: first_package.or(options.end),
        }
    }
}
