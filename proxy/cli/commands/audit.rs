//! `mcpblame audit`: the configured servers, ordered by how easily each can change under you.

mod history;
mod pinning;

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use mcpblame_observe::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::Status;
use super::logs::Sources;
use crate::clients::Choice;
use crate::clients::entry::Entry;
use crate::clients::home::Home;
use crate::clients::routes::{Routes, origin_of};
use crate::launch::{self, Launch, Target};
use crate::render::{self, Format, printable};
use crate::settings::values;
use history::{Change, Histories};
use pinning::{FETCHERS, Hold, Pinning};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// The logs that say when each last started and changed [default: the log folder]
    #[arg(long, visible_alias = "log-dir", value_name = "LOGS", value_parser = values::path)]
    logs: Vec<PathBuf>,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Serialize)]
struct Audited {
    server: String,
    /// One server may be set up alike in several clients.
    files: Vec<String>,
    launch: String,
    #[serde(flatten)]
    pinning: Pinning,
    is_recorded: bool,
    build: Option<String>,
    last_started: Option<Timestamp>,
    last_changed: Option<Change>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (files, problems) = arguments.choice.read()?;
    problems.iter().for_each(render::warn_of);
    let histories = match Sources::of(arguments.logs.clone()).open(&Default::default()) {
        Ok(logs) => Histories::of(&logs),
        Err(_) if arguments.logs.is_empty() => Histories::default(),
        Err(error) => return Err(error),
    };
    let routes = Home::find().ok().map(|home| Routes::read(&home)).transpose()?;

    let mut servers = Vec::<Audited>::new();
    for file in &files {
        for entry in file.entries.iter().filter(|it| arguments.choice.wants(&it.key)) {
            let project = entry.project.as_ref().or(file.place.project.as_ref());
            let Some(mut new) = audit(entry, project, routes.as_ref(), &histories) else {
                continue;
            };
            let is_same = |it: &&mut Audited| {
                (&it.server, &it.launch, &it.pinning, it.is_recorded)
                    == (&new.server, &new.launch, &new.pinning, new.is_recorded)
            };
            let path = file.place.path.display().to_string();
            match servers.iter_mut().find(is_same) {
                Some(same) if same.files.contains(&path) => {}
                Some(same) => same.files.push(path),
                None => {
                    new.files.push(path);
                    servers.push(new);
                }
            }
        }
    }
    if servers.is_empty() {
        bail!("there are no MCP servers in the settings that could be read");
    }
    servers.sort_by(|a, b| (a.pinning.hold, &a.server).cmp(&(b.pinning.hold, &b.server)));
    match arguments.format {
        Format::Text => {
            render::print(&servers.iter().enumerate().map(text).collect::<Vec<_>>().join("\n"))?
        }
        Format::Json => render::print_json(&json!({"servers": servers, "problems": problems}))?,
    }
    let can_be_pinned =
        servers.iter().any(|it| matches!(it.pinning.hold, Hold::MutableTag | Hold::Unpinned));
    Ok(Status::findings_if(can_be_pinned || !problems.is_empty()))
}

fn audit(
    entry: &Entry,
    project: Option<&PathBuf>,
    routes: Option<&Routes>,
    histories: &Histories,
) -> Option<Audited> {
    let (words, own) = (entry.words(), entry.own_words());
    let wrapper = &words[..words.len() - own.len()];
    let flag = wrapper.windows(2).find(|pair| pair[0] == "--server").map(|pair| pair[1]);
    let name = flag.or_else(|| wrapper.iter().find_map(|word| word.strip_prefix("--server=")));
    let command: Vec<_> = own.iter().map(ToString::to_string).collect();
    let by_default = || {
        histories.get(&crate::naming::of_command(&command, project.unwrap_or(&PathBuf::new()), &[]))
    };
    let history = histories.get(name.unwrap_or(&entry.key)).or_else(by_default);
    let package = Launch::of(&own).and_then(|it| match it.target {
        Target::Package(spec) if it.source.is_none() && FETCHERS.contains(&&*it.launcher) => {
            Some(launch::package(spec))
        }
        _ => None,
    });
    let history = history.map(|it| it.of_package(package.as_deref()));
    let history = history.as_ref();
    let build = history.and_then(|it| it.build());

    let routed = entry.url().and_then(|url| routes?.upstream_of(url));
    let (launch, pinning) = match entry.url().map(|url| routed.unwrap_or(origin_of(url))) {
        Some(origin) => (entry.shown(&[origin]), Pinning::of_url(origin.parse().ok())),
        None if own.is_empty() => return None,
        None => (entry.shown(&own), Pinning::of_command(&own, entry.text("cwd"), project, build)),
    };
    Some(Audited {
        server: entry.key.clone(),
        files: Vec::new(),
        launch,
        pinning,
        is_recorded: routed.is_some() || !wrapper.is_empty(),
        build: build.map(String::from),
        last_started: history.and_then(|it| it.last_started),
        last_changed: history.and_then(|it| it.last_change()),
    })
}

fn text((index, it): (usize, &Audited)) -> String {
    let minute = |time: Timestamp| time.to_string()[..16].replace('T', " ") + "Z";
    let build = it.build.as_ref().map(|build| format!(", as {build}")).unwrap_or_default();
    let change =
        it.last_changed.as_ref().map(|it| format!("Last changed {}: {}.", minute(it.ts), it.what));
    let logs = match it.last_started {
        Some(time) => format!(
            "Last started {}{build}. {}",
            minute(time),
            change.unwrap_or("No change on record.".into())
        ),
        None if it.is_recorded => "It has not started since it was wrapped.".into(),
        None => "None. `mcpblame wrap` records it.".into(),
    };
    let lines = [
        format!("{}. {}: {}", index + 1, it.server, it.pinning.hold.phrase()),
        format!("   {}", it.launch),
        format!("   Moves: {}", it.pinning.moves),
        format!("   Pin:   {}", it.pinning.pin),
        format!("   Logs:  {logs}"),
        format!("   In:    {}", it.files.join(", ")),
    ];
    lines.map(|line| printable(&line) + "\n").concat()
}
