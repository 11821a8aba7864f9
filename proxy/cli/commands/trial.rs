//! `mcpblame try`: what a release does to the user's own calls.
//!
//! `subject` finds the server and the commands of its releases, `calls` gathers what is replayed,
//! `search` is `--bisect`, and `newest` is `try` with no server.

mod arguments;
mod calls;
mod newest;
mod search;
mod subject;

use anyhow::{Context, ensure};
use mcpblame_analyze::offers::Offered;
use mcpblame_contract::tool_name;
use mcpblame_harness::probe::Plan;
use mcpblame_harness::trial::{Outcome, Places, Setup, Side, Trial};
use mcpblame_launch::references::UserFiles;
use mcpblame_launch::wrap::{TrialResult, Trials, Verdict};
use mcpblame_record::display::did_you_mean;
use mcpblame_store::now;
use mcpblame_transport::runtime;
use tokio_util::sync::CancellationToken;

use super::pin;
use crate::flags::clients::{ClientFlags, wrap_folder};
use crate::flags::logs::Sources;
use crate::lapses;
use crate::output::{self, Status};
use crate::render::trial::{self as render, Answer, Intent};
use crate::service::Signals;
use crate::statuses::Statuses;
pub(crate) use arguments::Arguments;
use arguments::Format;
use subject::Subject;

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let settings = ClientFlags { files: arguments.file.clone(), server: Vec::new() }.read()?;
    let (sources, home) = (Sources::new(arguments.logs.clone()), wrap_folder()?);
    let statuses = Statuses::read(&sources, Vec::new())?;
    let Some(name) = &arguments.server else {
        return newest::list(
            &settings,
            &statuses,
            &home,
            arguments.format == Format::Json,
            &arguments.suggestions(),
        );
    };
    let mut subject = Subject::named(name, &settings, &statuses, &home)?;
    let (old, candidate) =
        subject.sides(arguments).with_context(|| format!("cannot try {name}"))?;
    let plan = arguments.plan.as_deref().map(Plan::read).transpose()?;
    let user = UserFiles::read(&settings, false);
    let workload = calls::workload(&subject, (&sources, plan.as_ref()), &user, arguments)?;
    let listed = subject
        .status
        .and_then(|status| status.offers.snapshot(status.offers.of_release(&old.name)?));
    if let Some(listed) = &listed {
        let tools: Vec<_> = listed.tools().iter().map(tool_name).collect();
        for tool in arguments.allow.iter().filter(|it| !tools.contains(&&***it)) {
            output::warn(&format!(
                "{name} has no tool {tool} on record.{}",
                did_you_mean(tool, &tools)
            ));
        }
    }
    let may_call = |tool: &str| workload.may_call(tool, &Vec::from_iter(&listed));
    let calls = workload.calls().filter(|call| may_call(&call.tool));
    let limit = arguments.max_copy as u64;
    let places = Places::new([&old.program, &candidate.program], subject.folder(), calls, limit);

    let shown = [&old, &candidate].map(|side| (&*side.name, subject.shown(side)));
    let intent = Intent {
        server: name,
        sides: shown,
        workload: &workload,
        listed: listed.as_ref(),
        places: &places,
        limit,
    };
    if !is_agreed(&intent, arguments)? {
        return Ok(if arguments.dry_run { Status::Clean } else { Status::CouldNotRun });
    }
    if !(arguments.allow.is_empty() && arguments.disallow.is_empty()) {
        Trials::change(&home, &subject.names(), |it| it.allowed.clone_from(&workload.allowed))?;
    }

    let secrets =
        subject.secrets.iter().chain(plan.iter().flat_map(|it| &it.secrets)).cloned().collect();
    let (stop, installs, timeout) = (CancellationToken::new(), home.installs(), arguments.timeout);
    let setup = Setup {
        workload: &workload,
        places: &places,
        installs,
        timeout,
        secrets,
        stop: stop.clone(),
        progress: &output::tell,
    };
    let (mut outcome, old_tools, first) = runtime()?.block_on(async {
        let mut signals = Signals::new()?;
        tokio::spawn(async move {
            signals.next_or_hangup().await;
            stop.cancel();
        });
        let mut trial = Trial::start(setup, &old).await?;
        let outcome = trial.judge(&candidate).await?;
        let first = match arguments.bisect && outcome.verdict() > Verdict::Same {
            true => {
                Some(search::first(&mut trial, &mut subject, [&old, &candidate], &outcome).await?)
            }
            false => None,
        };
        anyhow::Ok((outcome, trial.old_tools().clone(), first))
    })?;

    let lapsed = outcome.tools.as_ref().map_or(Vec::new(), |new| {
        let offered = |_: &_| Offered::after(&old_tools, new, now());
        lapses::against(offered, subject.status, &subject.entries, &statuses, &user)
    });
    let lapsed: Vec<_> = lapsed.into_iter().filter(|it| it.since.is_some()).collect();
    lapsed.iter().filter_map(render::finding_of).for_each(|finding| outcome.add(finding));
    user.problems().for_each(output::warn_of);
    let is_a_release = arguments.command.is_empty() && old.name != candidate.name;
    if is_a_release && outcome.verdict() != Verdict::Untested {
        Trials::change(&home, &subject.names(), |tried| {
            tried.add(result_of(&outcome, [&old, &candidate]))
        })?;
    }
    let answer =
        Answer { intent: &intent, outcome: &outcome, lapsed: &lapsed, first: first.as_ref() };
    tell_and_offer(&answer, &subject, is_a_release, arguments)?;
    Ok(match outcome.verdict() {
        Verdict::Same => Status::Clean,
        Verdict::Changed | Verdict::Worse => Status::Findings,
        Verdict::Untested => Status::CannotSay,
    })
}

fn is_agreed(intent: &Intent<'_>, arguments: &Arguments) -> anyhow::Result<bool> {
    let plan = render::plan(intent);
    if arguments.format == Format::Text {
        output::print(&plan)?
    } else {
        output::tell(&plan)
    }
    let is_large = intent.places.bytes > intent.limit;
    if arguments.dry_run || (arguments.yes && !is_large) {
        return Ok(!arguments.dry_run);
    }
    let way = if is_large { "raise --max-copy, and add --yes" } else { "add --yes" };
    ensure!(
        std::io::IsTerminal::is_terminal(&std::io::stdin()),
        "nothing was started, because there is no terminal to ask on: {way}"
    );
    output::ask(if is_large { "Copy all of that for each run, and start?" } else { "Start?" })
}

fn result_of(outcome: &Outcome, [old, candidate]: [&Side; 2]) -> TrialResult {
    TrialResult {
        ts: now().to_string(),
        old: old.name.clone(),
        candidate: candidate.name.clone(),
        verdict: outcome.verdict(),
        tools: outcome.hit_tools(),
        compared: outcome.compared.clone(),
    }
}

fn tell_and_offer(
    answer: &Answer<'_>,
    subject: &Subject<'_>,
    is_a_release: bool,
    arguments: &Arguments,
) -> anyhow::Result<()> {
    match arguments.format {
        Format::Json => return output::print_json(&render::json(answer)),
        Format::Markdown => {
            return output::print(&render::markdown(
                answer,
                &subject.in_public(),
                arguments.values,
            ));
        }
        Format::Text => output::print(&render::text(answer))?,
    }
    let (server, candidate) = (answer.intent.server, answer.intent.sides[1].0);
    let pinned = subject.entry().exact_release();
    let is_fit =
        is_a_release && answer.outcome.verdict() == Verdict::Same && pinned != Some(candidate);
    if is_fit && (arguments.pin || (pinned.is_some() && !arguments.yes && output::has_terminal())) {
        output::print("\n")?;
        return pin::take(
            server,
            candidate,
            arguments.file.clone(),
            arguments.logs.clone(),
            arguments.pin,
        )
        .map(drop);
    }
    let step = render::next_step(answer, pinned, &arguments.suggestions());
    output::print(&step.filter(|_| is_a_release).unwrap_or_default())
}
