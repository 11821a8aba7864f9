//! `mcpblame wrap` and `unwrap`: put the recorder into clients' settings, and take it out again.

use anyhow::{Context, bail, ensure};
use clap::Args;
use mcpblame_launch::clients::Settings;
use mcpblame_launch::command::program;
use mcpblame_launch::wrap::{Goal, Remotes, Unwrapping, Wrapping};
use mcpblame_record::Suggestions;
use mcpblame_record::display::shell_word;

use crate::editing::Editing;
use crate::flags::clients::{ClientFlags, wrap_folder};
use crate::flags::passed_on::PassedOn;
use crate::output::{self, Status};
use crate::settings::{is_default_log_dir, values};

#[derive(Args)]
struct Shared {
    #[command(flatten)]
    clients: ClientFlags,
    #[command(flatten)]
    editing: Editing,
}

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    shared: Shared,
    /// Also install the start-up hook, which tells you and your agent when a server has got worse
    #[arg(long)]
    hook: bool,
    /// Also record hosted servers, by launching a pinned `mcp-remote` for each. It signs in with OAuth
    #[arg(long, conflicts_with = "remote")]
    bridge: bool,
    /// Also route remote servers through `mcpblame http`. Those with no credential in their entry are
    /// asked whether they use OAuth
    #[arg(long)]
    remote: bool,
    /// What clients are to launch, such as plain `mcpblame` in a shared file [default: a lasting
    /// path to this executable]
    #[arg(long, value_name = "PATH", value_parser = values::path)]
    command: Option<std::path::PathBuf>,
    #[command(flatten)]
    recording: PassedOn,
}

#[derive(Args)]
pub(crate) struct UnwrapArguments {
    #[command(flatten)]
    shared: Shared,
    /// Also undo every pin, unwrap what you wrapped by hand, and delete the backups. Only the logs stay
    #[arg(long, conflicts_with_all = ["files", "server"])]
    all: bool,
}

pub(crate) fn wrap(arguments: &Arguments) -> anyhow::Result<Status> {
    let home = wrap_folder()?;
    let path = match &arguments.command {
        // A client's working directory is not ours.
        Some(path) if path.components().count() > 1 && !path.to_string_lossy().starts_with('$') => {
            std::path::absolute(path)?
        }
        Some(name) => name.clone(),
        None => home.stable_path().context("cannot find this executable")?,
    };
    let wrapper =
        path.to_str().context("the path to mcpblame is not UTF-8: give another with --command")?;
    if program(wrapper) != "mcpblame" {
        bail!("--command must end in `mcpblame`, which is how `unwrap` knows a wrapped server");
    }
    let is_given = arguments.command.is_some();
    if is_given && path.is_absolute() && !path.is_file() {
        output::warn(&format!("{wrapper} does not exist. The servers cannot start until it does"));
    }
    if wrapper.contains(' ') {
        output::warn(
            "the path to mcpblame has a space, at which some clients split it. Give another with --command",
        );
    }
    let remotes = match (arguments.remote, arguments.bridge) {
        (true, _) => Remotes::Route,
        (_, true) => Remotes::Bridge,
        _ => Remotes::Leave,
    };
    let outdated = Some(home.earlier_copy()).filter(|it| *it != home.copy());
    let (Shared { clients, editing }, flags) = (&arguments.shared, &arguments.recording.0);
    let log_dir = flags.iter().find_map(|flag| flag.strip_prefix("--log-dir="));
    let suggest = Suggestions::for_logs(log_dir.filter(|it| !is_default_log_dir(it.as_ref())));
    let log_dir = log_dir.map(|it| format!(" --log-dir {}", shell_word(it))).unwrap_or_default();
    // Clients run a hook in a shell, which on Windows may be Git Bash.
    let program = shell_word(wrapper.replace(std::path::MAIN_SEPARATOR, "/"));
    let hook = format!("{program} status --hook --format json{log_dir}");
    let wrapping = Wrapping {
        wrapper,
        is_given,
        outdated: outdated.as_deref(),
        flags,
        remotes,
        are_named: !clients.server.is_empty(),
        hook: arguments.hook.then_some(&hook),
    };
    let mut settings = clients.read()?;
    let keys = clients.keys(&settings)?;
    if arguments.hook {
        add_hook_files(&mut settings);
        ensure!(
            settings.takes_a_hook() || !settings.problems.is_empty(),
            "--hook needs Claude Code, Codex or Gemini CLI, and none of them has been used here"
        );
    }
    editing.run(settings, &|_, entry| entry.is_among(&keys), &home, Goal::Wrap(&wrapping), &suggest)
}

pub(crate) fn unwrap(arguments: &UnwrapArguments) -> anyhow::Result<Status> {
    let (Shared { clients, editing }, everything) = (&arguments.shared, arguments.all);
    let mut settings = clients.read()?;
    let keys = clients.keys(&settings)?;
    if clients.files.is_empty() && clients.server.is_empty() {
        add_hook_files(&mut settings);
    }
    let goal =
        Goal::Unwrap(Unwrapping { by_hand: everything || !clients.server.is_empty(), everything });
    editing.run(
        settings,
        &|_, entry| entry.is_among(&keys),
        &wrap_folder()?,
        goal,
        &Suggestions::default(),
    )
}

fn add_hook_files(settings: &mut Settings) {
    let known = settings.problems.len();
    settings.add_hook_files();
    settings.problems[known..].iter().for_each(output::warn_of);
}
