//! A diagnosis for a terminal: the verdict first, and one screen for each server that has trouble.

use mcpblame_analyze::diagnose::{Cause, Diagnosis, Incident, Share};
use mcpblame_analyze::{Finding, Verdict};
use mcpblame_record::Suggestions;
use mcpblame_record::display::{pluralize, printable};
use terminal_size::{Width, terminal_size_of};
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::analysis::Diagnoses;

/// Without the last line, which tells of gaps.
const SCREEN_LINES: usize = 22;
const MAX_WIDTH: usize = 100;
const MAX_LABEL_WIDTH: usize = 52;
const TO_SEE_A_SESSION: &str = "To see a session that it hit:";

struct Page {
    lines: Vec<String>,
    width: usize,
}

impl Page {
    fn wrapped(&self, first: &str, further: &str, text: &str) -> Vec<String> {
        let options = Options::new(self.width).initial_indent(first).subsequent_indent(further);
        let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(printable(text).trim(), options).into_iter().map(String::from).collect()
    }

    fn say(&mut self, text: &str) {
        self.lines.extend(self.wrapped("", "", text));
    }

    fn finding(&self, finding: &Finding) -> Vec<String> {
        let head = self.wrapped("! ", "  ", &format!("{}: {}", rule_of(finding), finding.message));
        let fix = format!("Fix: {}", finding.fix);
        let details =
            finding.evidence.iter().chain([&fix]).flat_map(|it| self.wrapped("    ", "    ", it));
        head.into_iter().chain(details).collect()
    }

    /// In full, as many of those that matter as fit. Then the names of the rest.
    fn findings(&mut self, all: &[&Finding], matters: impl Fn(&Finding) -> bool, shows_all: bool) {
        let named = |page: &Self, rest: &[&Finding]| {
            let mut rules: Vec<_> = rest.iter().map(|it| it.rule.id()).collect();
            rules.dedup();
            let noun = if rest.len() < all.len() { "more finding" } else { "finding" };
            let line = format!(
                "{}, shown by --all: {}.",
                pluralize(rest.len() as u64, noun),
                rules.join(", ")
            );
            if rest.is_empty() { Vec::new() } else { page.wrapped("! ", "  ", &line) }
        };
        let mut findings = all.to_vec();
        findings.sort_by_key(|it| (!matters(it), !it.is_grave));
        let mut findings = &findings[..];
        while let [first, rest @ ..] = findings {
            let lines = self.finding(first);
            let fits = self.lines.len() + lines.len() + named(self, rest).len() <= SCREEN_LINES;
            if !(shows_all || (fits && matters(first))) {
                break;
            }
            self.lines.extend(lines);
            findings = rest;
        }
        self.lines.extend(named(self, findings));
    }
}

/// The intervals are left out where `width` has no room for them.
fn comparison(rows: &[Share], predicate: &str, width: usize) -> Vec<String> {
    let labels: Vec<_> = rows.iter().map(|it| printable(&it.label)).collect();
    let label_width =
        labels.iter().map(|it| it.width()).filter(|it| *it <= MAX_LABEL_WIDTH).max().unwrap_or(0);
    let digits = |pick: fn(&Share) -> u64| {
        rows.iter().map(|it| pick(it).to_string().len()).max().unwrap_or(0)
    };
    let (failed_width, total_width) = (digits(|it| it.rate.failed), digits(|it| it.rate.total));
    let line = |(label, Share { rate, .. }): (&String, &Share)| {
        let padding = " ".repeat(label_width.saturating_sub(label.width()));
        let counts =
            format!("{:failed_width$} of {:total_width$} {predicate}", rate.failed, rate.total);
        [
            format!("  {label}{padding}  {counts}"),
            format!("  {:>6} (95%: {})", share(rate.failed, rate.total), interval(rate)),
        ]
    };
    let lines: Vec<_> = labels.iter().zip(rows).map(line).collect();
    let has_room = lines.iter().all(|[counts, rate]| counts.width() + rate.width() <= width);
    lines.into_iter().map(|[counts, rate]| if has_room { counts + &rate } else { counts }).collect()
}

fn block(server: &Diagnosis, width: usize, shows_all: bool, suggest: &Suggestions) -> Vec<String> {
    let mut page = Page { lines: Vec::new(), width };
    let (first, is_split) = (server.causes.first(), server.is_split);
    let is_of_failures =
        first.is_none_or(|cause| is_split && cause.symptom.name == Symptom::ERROR.name);
    let tally = if is_of_failures { tally(server) } else { String::new() };
    page.say(&format!("{}: {} {tally}", title(server), server.summary));
    let is_for_a_fleet = shows_all || !server.is_of_one_machine;
    if is_split {
        let has_other_errors = |it: &&Cause| {
            it.error.is_some()
                && server
                    .background
                    .iter()
                    .flat_map(|it| &it.tool)
                    .any(|tool| it.tools.contains(tool))
        };
        let predicate =
            first.filter(has_other_errors).map_or(counted(server).0.did, |_| "failed this way");
        page.lines.extend(comparison(
            &server.comparison,
            predicate,
            if is_for_a_fleet { width } else { 0 },
        ));
    }
    let indent = if is_split { "" } else { "  " };
    for sentence in &server.account {
        page.lines.extend(page.wrapped(indent, &indent.repeat(2), sentence));
    }
    if shows_all || (is_split && first.is_some_and(|it| it.verdict == Verdict::Fleet)) {
        page.lines
            .extend(timeline(server).map(|(time, what)| format!("  {time}  {}", printable(what))));
    }
    let rulings = rulings(server, shows_all || is_split)
        .filter(|_| shows_all || (is_for_a_fleet && server.worst_state() != ServerState::Steady));
    [usual(server), rulings, missing(server)].iter().flatten().for_each(|line| page.say(line));
    for step in &server.next_steps {
        // A command stays on one line, to be copied.
        let command = step.strip_suffix('`').and_then(|it| it.split_once(": `"));
        page.say(&command.map_or(format!("Next: {step}"), |it| format!("Next: {}:", it.0)));
        page.lines.extend(command.map(|it| format!("  {}", printable(it.1))));
    }
    if let Some(id) = first.and_then(|it| it.session_id.as_ref()) {
        page.lines.push(format!("{TO_SEE_A_SESSION} {}", suggest.show(id)));
    }
    // A cause is the answer. What is grave beside it still shows, unless the account has told of it.
    let matters = |it: &Finding| match first {
        Some(cause) => it.is_grave && !matches!(cause.symptom.name, "start" | "hang"),
        None => true,
    };
    let findings = server.findings.iter().filter(|finding| shows_all || !finding.is_minor());
    page.findings(&findings.collect::<Vec<_>>(), matters, shows_all);
    page.lines
}

/// An outage is told once, with a line for each server.
fn outage(incident: &Incident, servers: &[Diagnosis], width: usize) -> Vec<String> {
    let mut page = Page { lines: Vec::new(), width };
    page.say(&incident.summary);
    for &(server, cause) in &incident.members {
        let (server, cause) = (&servers[server], &servers[server].causes[cause]);
        let [now, usual] =
            [(cause.rate.failed, cause.rate.total), (cause.rest_failed, cause.rest_total)]
                .map(|(bad, all)| format!("{bad} of {}", pluralize(all, cause.unit.noun())));
        let line = format!("{}: {now} {}; otherwise, {usual}.", title(server), cause.symptom.did);
        page.lines.extend(page.wrapped("  ", "    ", &line));
    }
    page.say(&format!("Next: {}", incident.next_step));
    page.lines
}

/// For a message of `watch`, which has a command of its own.
pub(crate) fn for_message(server: &Diagnosis) -> Vec<String> {
    let mut lines = block(server, MAX_WIDTH, false, &Suggestions::default());
    lines.retain(|line| !line.starts_with(TO_SEE_A_SESSION));
    lines
}

pub(crate) fn render(diagnoses: &Diagnoses, shows_all: bool, suggest: &Suggestions) -> String {
    let columns =
        terminal_size_of(std::io::stdout()).map(|(Width(columns), _)| usize::from(columns));
    let width = columns.unwrap_or(MAX_WIDTH).clamp(40, MAX_WIDTH);
    let Diagnoses { servers, incidents, .. } = diagnoses;
    let of_server = |(number, server): (usize, &Diagnosis)| {
        let is_told = |cause: usize| {
            !matches!(server.causes[cause].verdict, Verdict::Fleet | Verdict::Cutover)
                && incidents.iter().any(|it| it.members.contains(&(number, cause)))
        };
        if shows_all || server.causes.is_empty() || !(0..server.causes.len()).all(is_told) {
            return block(server, width, shows_all, suggest);
        }
        let mut page = Page { lines: Vec::new(), width };
        let rest =
            [Some(tally(server)), Some("Part of the incident above.".into()), missing(server)];
        page.say(&format!(
            "{}: {}",
            title(server),
            rest.into_iter().flatten().collect::<Vec<_>>().join(" ")
        ));
        page.lines
    };
    let blocks = incidents
        .iter()
        .map(|it| outage(it, servers, width))
        .chain(servers.iter().enumerate().map(of_server));
    let mut lines = Vec::new();
    let mut was_long = false;
    for block in blocks {
        let is_long = block.len() > 1;
        lines.extend(
            (std::mem::replace(&mut was_long, is_long) || (is_long && !lines.is_empty()))
                .then(String::new),
        );
        lines.extend(block);
    }
    let is_whole =
        diagnoses.unread.is_empty() && servers.iter().all(|server| server.unrecorded == 0);
    let goes_without_saying =
        is_whole && !shows_all && servers.iter().all(|server| server.is_of_one_machine);
    lines.extend((!goes_without_saying).then(|| completeness(servers, &diagnoses.unread)));
    lines.join("\n") + "\n"
}
