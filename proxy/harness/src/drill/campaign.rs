//! Reads a campaign, and names the line of each mistake in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpblame_store::derived_name;
use mcpblame_store::toml_file::{self, Item, Reader, text, to_json};
use serde_json::{Value, json};

use super::builtin_client::Client;
use super::faults::{self, DeclaredFault, duration, number};
use super::relay::{Reason, Rules};

const KEYS: [&str; 10] = [
    "agent",
    "budget",
    "call",
    "client",
    "ignore_arguments",
    "safe_to_repeat",
    "scenario",
    "seed",
    "tools",
    "version",
];
const SCENARIO_KEYS: [&str; 5] = ["budget", "control", "expect", "faults", "name"];

#[derive(Clone, Copy)]
pub struct Budget {
    pub retries: u32,
    pub time: Duration,
    pub shrink_runs: u32,
}

pub enum Subject {
    /// A command, with its placeholders.
    Agent(Vec<String>),
    Client(Client),
}

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Control {
    Clean,
    Negative,
    None,
}

#[derive(Clone, PartialEq)]
pub enum Expect {
    Pass,
    Fail,
    /// For these reasons, and no others.
    Reasons(Vec<Reason>),
}

#[derive(Clone)]
pub struct Scenario {
    pub name: String,
    pub control: Control,
    pub faults: Vec<DeclaredFault>,
    pub expect: Expect,
    pub budget: Budget,
    pub written: Value,
}

pub struct Campaign {
    pub path: PathBuf,
    pub written: Value,
    pub rules: Rules,
    /// For each of the allowed tools.
    pub tool_lines: Vec<usize>,
    pub subject: Subject,
    /// Both controls are among them, and come first.
    pub scenarios: Vec<Scenario>,
}

impl Control {
    pub fn word(self) -> Option<&'static str> {
        [Some("clean"), Some("negative"), None][self as usize]
    }
}

impl Expect {
    pub fn words(&self) -> String {
        match self {
            Self::Pass => "pass".into(),
            Self::Fail => "fail".into(),
            Self::Reasons(all) => all.iter().map(|it| it.word()).collect::<Vec<_>>().join(" and "),
        }
    }

    fn parse(value: Value) -> Result<Self, String> {
        let reason = |word: &Value| Some(Reason::ALL.iter().find(|it| *word == it.1)?.0);
        let words = match value {
            _ if value == "pass" => return Ok(Self::Pass),
            _ if value == "fail" => return Ok(Self::Fail),
            Value::Array(words) if !words.is_empty() => words,
            word => vec![word],
        };
        let reasons = words.iter().map(reason).collect::<Option<std::collections::BTreeSet<_>>>();
        let expected =
            || format!("pass, fail, or one or more of: {}", Reason::ALL.map(|it| it.1).join(", "));
        reasons.map(|it| Self::Reasons(it.into_iter().collect())).ok_or_else(expected)
    }
}

impl Campaign {
    pub fn read(path: &Path, is_http: bool) -> anyhow::Result<Self> {
        toml_file::read(path, |reader, document| {
            let (rules, tool_lines) = read_rules(reader, document);
            let usual = Budget { retries: 2, time: Duration::from_secs(60), shrink_runs: 20 };
            let budget = read_budget(reader, document, usual);
            let context = faults::Context { tools: &rules.tools, is_http };
            Self {
                path: path.into(),
                written: to_json(document).unwrap_or_default(),
                subject: read_subject(reader, document, &context, budget),
                scenarios: read_scenarios(reader, document, &context, budget),
                rules,
                tool_lines,
            }
        })
    }

    /// Of its values, so that comments and layout may change.
    pub fn digest(&self) -> String {
        derived_name(&self.written.to_string())
    }

    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}

fn names(value: Value) -> Result<Vec<String>, String> {
    serde_json::from_value(value).or(Err("a list of names in quotes".into()))
}

fn items<'i, 't>(table: &'i Item<'t>, key: &str) -> &'i [Item<'t>] {
    table.get_ref().get(key).and_then(|it| it.get_ref().as_array()).map_or(&[], |it| it)
}

fn read_rules(reader: &mut Reader<'_>, document: &Item<'_>) -> (Rules, Vec<usize>) {
    let mut rules = Rules::default();
    reader.keys(document, ("a campaign", &KEYS), |key, value| {
        match key {
            "version" => toml_file::version_one(&value)?,
            "seed" => rules.seed = value.as_u64().ok_or("a whole number, 0 or more")?,
            "tools" => rules.tools = names(value)?,
            "safe_to_repeat" => rules.safe_to_repeat = names(value)?,
            "ignore_arguments" => rules.ignore_arguments = names(value)?,
            _ => {}
        }
        Ok(())
    });
    let tools = document.get_ref().get("tools");
    if tools.is_none_or(|tools| tools.get_ref().as_array().is_some_and(|it| it.is_empty())) {
        let what = "name the tools that may be called, above the first table: tools = [\"search\"]";
        reader.reject(tools.unwrap_or(document), what);
    }
    let context = faults::Context { tools: &rules.tools, is_http: false };
    for (item, tool) in items(document, "safe_to_repeat").iter().zip(&rules.safe_to_repeat) {
        if let Err(what) = context.allowed(&tool.as_str().into()) {
            reader.reject(item, format!("`safe_to_repeat` names {what}"));
        }
    }
    (rules, items(document, "tools").iter().map(|it| reader.line(it)).collect())
}

fn read_budget(reader: &mut Reader<'_>, parent: &Item<'_>, mut budget: Budget) -> Budget {
    if let Some(table) = parent.get_ref().get("budget") {
        reader.keys(table, ("a budget", &["retries", "shrink_runs", "time"]), |key, value| {
            match key {
                "retries" => budget.retries = number(&value, 0..=1000)?,
                "shrink_runs" => budget.shrink_runs = number(&value, 0..=10_000)?,
                _ => {
                    budget.time = duration(&value)
                        .ok()
                        .filter(|it| !it.is_zero())
                        .ok_or("a time above 0, such as \"30s\"")?
                }
            }
            Ok(())
        });
    }
    budget
}

fn read_subject(
    reader: &mut Reader<'_>,
    document: &Item<'_>,
    context: &faults::Context<'_>,
    budget: Budget,
) -> Subject {
    let Some(agent) = document.get_ref().get("agent") else {
        return Subject::Client(Client::read(reader, document, context, budget.retries));
    };
    for own in ["client", "call"].iter().filter_map(|key| document.get_ref().get(key)) {
        reader.reject(
            own,
            "an [agent] makes its own calls: leave out [client] and [[call]], or the agent",
        );
    }
    let (mut command, wrong) = (Vec::new(), if context.is_http { "{command}" } else { "{url}" });
    reader.keys(agent, ("an agent", &["command"]), |_, value| {
        let words =
            names(value).ok().filter(|words| words.first().is_some_and(|it| !it.is_empty()));
        command =
            words.ok_or("a list of words, such as [\"node\", \"agent.js\"]. No shell runs it")?;
        match command.iter().any(|word| word.contains(wrong)) {
            true => Err(format!("for the other transport: this server has no {wrong}")),
            false => Ok(()),
        }
    });
    if agent.get_ref().is_table() && agent.get_ref().get("command").is_none() {
        reader.reject(agent, "the agent has no `command`");
    }
    Subject::Agent(command)
}

fn read_scenarios(
    reader: &mut Reader<'_>,
    document: &Item<'_>,
    context: &faults::Context<'_>,
    budget: Budget,
) -> Vec<Scenario> {
    let mut scenarios = Vec::<Scenario>::new();
    for item in reader.tables(document, "scenario") {
        let scenario = read_scenario(reader, item, context, budget);
        if scenarios.iter().any(|it| it.name == scenario.name) {
            reader.reject(item, format!("an earlier scenario is named `{}` too", scenario.name));
        } else if scenario.control == Control::Clean
            && scenarios.iter().any(|it| it.control == Control::Clean)
        {
            reader.reject(item, "an earlier scenario is the clean control");
        }
        scenarios.push(scenario);
    }
    if document.get_ref().get("scenario").is_none() {
        reader.reject(document, "a campaign needs a [[scenario]], with a `name` and `faults`");
    }
    for (control, expect) in [(Control::Clean, Expect::Pass), (Control::Negative, Expect::Fail)] {
        let name = format!("{} control", control.word().unwrap_or_default());
        if scenarios.iter().any(|it| it.control == control) {
            continue;
        } else if let Some(taken) = scenarios.iter().position(|it| it.name == name) {
            reader.reject(
                &items(document, "scenario")[taken],
                "to be a control, it needs the key `control`",
            );
        }
        let faults =
            Vec::from_iter((control == Control::Negative).then(DeclaredFault::unrecoverable));
        scenarios.push(Scenario {
            written: json!({"expect": expect.words()}),
            name,
            control,
            faults,
            expect,
            budget,
        });
    }
    scenarios.sort_by_key(|it| it.control);
    scenarios
}

fn read_scenario(
    reader: &mut Reader<'_>,
    item: &Item<'_>,
    context: &faults::Context<'_>,
    budget: Budget,
) -> Scenario {
    let (mut name, mut control, mut expect) = (None, Control::None, None);
    reader.keys(item, ("a scenario", &SCENARIO_KEYS), |key, value| {
        match key {
            "name" => name = Some(text(&value)?),
            "control" if value == "clean" => control = Control::Clean,
            "control" if value == "negative" => control = Control::Negative,
            "control" => return Err("\"clean\" or \"negative\"".into()),
            "expect" => expect = Some(Expect::parse(value)?),
            "faults" if !value.is_array() => return Err("a list, such as [\"tool_error\"]".into()),
            _ => {}
        }
        Ok(())
    });
    let (listed, has) = (items(item, "faults"), |key| item.get_ref().get(key).is_some());
    let expect =
        expect.unwrap_or(if control == Control::Negative { Expect::Fail } else { Expect::Pass });
    match control {
        Control::Clean if !listed.is_empty() || expect != Expect::Pass => {
            reader.reject(item, "the clean control has no faults, and must pass")
        }
        Control::Negative if expect == Expect::Pass => {
            reader.reject(item, "a negative control must fail")
        }
        Control::None if !has("name") => reader.reject(item, "this scenario has no `name`"),
        Control::Negative | Control::None if listed.is_empty() => {
            reader.reject(item, "this scenario has no `faults`")
        }
        _ => {}
    }
    let usual_name =
        || format!("{} control", control.word().unwrap_or(&reader.line(item).to_string()));
    let mut written = to_json(item).filter(Value::is_object).unwrap_or(json!({}));
    written["expect"] = written.get("expect").cloned().unwrap_or(expect.words().into());
    Scenario {
        name: name.unwrap_or_else(usual_name),
        faults: listed.iter().filter_map(|it| DeclaredFault::read(reader, it, context)).collect(),
        budget: read_budget(reader, item, budget),
        control,
        expect,
        written,
    }
}
