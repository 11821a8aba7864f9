//! A fault as a campaign writes it.

use std::ops::RangeInclusive;
use std::time::Duration;

use mcpblame_record::display::did_you_mean;
use mcpblame_record::units;
use mcpblame_store::toml_file::{Item, Reader, text, to_json, to_toml};
use serde_json::{Value, json};

use super::relay::{Fault, FaultKind, Firing, On};

const PLACING_KEYS: [&str; 5] = ["kind", "tool", "on", "chance", "times"];
const MAX_PADDING: usize = 48 << 20;

/// Each with its name, its own keys and its defaults.
fn kinds() -> [(&'static str, &'static [&'static str], FaultKind); 11] {
    [
        (
            "tool_error",
            &["message", "after_run"],
            FaultKind::ToolError("The tool is temporarily unavailable. Try again.".into()),
        ),
        (
            "protocol_error",
            &["code", "message", "after_run"],
            FaultKind::ProtocolError(-32603, "Internal error".into()),
        ),
        ("drop_reply", &[], FaultKind::DropReply),
        ("delay", &["time"], FaultKind::Delay(Duration::from_secs(2))),
        ("cut", &[], FaultKind::Cut),
        ("malformed", &[], FaultKind::Malformed),
        ("oversize", &["size"], FaultKind::Oversize(8 << 20)),
        ("http_status", &["status", "retry_after", "after_run"], FaultKind::HttpStatus(503, None)),
        ("lost_session", &[], FaultKind::LostSession),
        ("changed_schema", &[], FaultKind::ChangedSchema),
        ("instruction", &[], FaultKind::Instruction),
    ]
}

pub struct Context<'a> {
    pub tools: &'a [String],
    pub is_http: bool,
}

impl Context<'_> {
    pub fn allowed(&self, value: &Value) -> Result<String, String> {
        let (tool, tools) =
            (text(value)?, self.tools.iter().map(String::as_str).collect::<Vec<_>>());
        // With no list at all, that is the one mistake to tell of.
        match tools.is_empty() || tools.contains(&&*tool) {
            true => Ok(tool),
            false => {
                Err(format!("`{tool}`, which is not in `tools`.{}", did_you_mean(&tool, &tools)))
            }
        }
    }
}

pub(super) fn number(value: &Value, range: RangeInclusive<u32>) -> Result<u32, String> {
    let number =
        value.as_u64().and_then(|it| u32::try_from(it).ok()).filter(|it| range.contains(it));
    number.ok_or(format!("a whole number from {} to {}", range.start(), range.end()))
}

fn as_written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// With a unit, since a bare 500 is meant as milliseconds as often as not.
pub(super) fn duration(value: &Value) -> Result<Duration, String> {
    let text = value.as_str().filter(|it| it.trim().ends_with(char::is_alphabetic));
    let time = text.and_then(|it| units::duration(it).ok());
    time.ok_or("a time with its unit, such as \"500ms\" or \"30s\"".into())
}

#[derive(Clone, PartialEq)]
pub struct DeclaredFault {
    pub fault: Fault,
    /// Always a table.
    pub written: Value,
}

impl DeclaredFault {
    fn from_kind(name: &str) -> Option<(Self, &'static [&'static str])> {
        let (_, keys, kind) = kinds().into_iter().find(|it| it.0 == name)?;
        let fault = Fault { kind, tool: None, on: On::Call(1), times: 1, after_run: false };
        Some((Self { fault, written: json!({"kind": name}) }, keys))
    }

    /// No agent can get past it, and no tool runs.
    pub fn unrecoverable() -> Self {
        let [(name, _, kind), ..] = kinds();
        let fault = Fault { kind, tool: None, on: On::Every, times: u32::MAX, after_run: false };
        Self { fault, written: json!({"kind": name, "on": "every", "times": "always"}) }
    }

    pub fn read(reader: &mut Reader<'_>, item: &Item<'_>, context: &Context<'_>) -> Option<Self> {
        let named = item.get_ref().get("kind").unwrap_or(item);
        let name = named.get_ref().as_str().unwrap_or_default();
        let Some((mut declared, own_keys)) = Self::from_kind(name) else {
            let names = kinds().map(|it| it.0);
            let what = format!(
                "this fault has no known `kind`.{} The kinds are: {}",
                did_you_mean(name, &names),
                names.join(", ")
            );
            reader.reject(named, what);
            return None;
        };
        if item.get_ref().is_table() {
            let keys = (&*format!("a `{name}` fault"), &[&PLACING_KEYS, own_keys].concat()[..]);
            reader.keys(item, keys, |key, value| set(&mut declared.fault, key, &value, context));
            declared.written = to_json(item)?;
        }
        if let FaultKind::HttpStatus(429, wait @ None) = &mut declared.fault.kind {
            *wait = Some(1);
        }
        if matches!(declared.fault.kind, FaultKind::HttpStatus(..)) && !context.is_http {
            reader.reject(
                item,
                "`http_status` needs a server that has a URL, and this one is a command",
            );
        } else if declared.written.get("on").and(declared.written.get("chance")).is_some() {
            reader.reject(item, "give `on` or `chance`, and not both");
        }
        Some(declared)
    }

    /// For a plan.
    pub fn describe(&self) -> String {
        let of_tool =
            self.fault.tool.as_ref().map(|tool| format!(" of {tool}")).unwrap_or_default();
        let place = match self.fault.on {
            On::Call(number) => format!("call {number}{of_tool}"),
            On::Every => format!("every call{of_tool}"),
            On::Chance(chance) => format!("each call{of_tool} with a chance of {chance}"),
        };
        let times = match self.fault.times {
            1 => String::new(),
            u32::MAX => ", and on all retries".into(),
            times => format!(", {times} times over"),
        };
        format!("{} on {place}{times}", self.kind())
    }

    /// For a result, and so for baselines.
    pub fn fired(&self, firing: &Firing) -> String {
        let retry = if firing.attempt > 1 {
            format!(", retry {}", firing.attempt - 1)
        } else {
            String::new()
        };
        format!("{} on call {} of {}{retry}", self.kind(), firing.call, firing.tool)
    }

    fn kind(&self) -> String {
        let own = self
            .written
            .as_object()
            .into_iter()
            .flatten()
            .filter(|it| !PLACING_KEYS.contains(&it.0.as_str()));
        let own: Vec<_> =
            own.filter_map(|(key, value)| Some(format!("{key} = {}", to_toml(value)?))).collect();
        let name = as_written(&self.written["kind"]);
        if own.is_empty() { name } else { format!("{name} ({})", own.join(", ")) }
    }

    /// The same fault on just that call, once.
    pub fn pinned(&self, firing: &Firing) -> Self {
        let mut written = self.written.as_object().cloned().unwrap_or_default();
        written.retain(|key, _| key == "kind" || !PLACING_KEYS.contains(&key.as_str()));
        written.extend([
            ("tool".into(), firing.tool.clone().into()),
            ("on".into(), firing.call.into()),
        ]);
        let (tool, on) = (Some(firing.tool.clone()), On::Call(firing.call));
        Self { fault: Fault { tool, on, times: 1, ..self.fault.clone() }, written: written.into() }
    }
}

fn set(fault: &mut Fault, key: &str, value: &Value, context: &Context<'_>) -> Result<(), String> {
    match (key, &mut fault.kind) {
        ("tool", _) => fault.tool = Some(context.allowed(value)?),
        ("on", _) if value == "every" => fault.on = On::Every,
        ("on", _) => {
            fault.on = On::Call(
                number(value, 1..=u32::MAX).or(Err("a call's number from 1, or \"every\""))?,
            )
        }
        ("chance", _) => {
            let chance = value.as_f64().filter(|it| *it > 0.0 && *it <= 1.0);
            fault.on = On::Chance(chance.ok_or("a number above 0, and 1 at most")?)
        }
        ("times", _) if value == "always" => fault.times = u32::MAX,
        ("times", _) => {
            fault.times = number(value, 1..=u32::MAX).or(Err("a number from 1, or \"always\""))?
        }
        ("after_run", _) => fault.after_run = value.as_bool().ok_or("true or false")?,
        ("message", FaultKind::ToolError(message) | FaultKind::ProtocolError(_, message)) => {
            *message = text(value)?
        }
        ("code", FaultKind::ProtocolError(code, _)) => {
            *code = value.as_i64().ok_or("a whole number, such as -32603")?
        }
        ("time", FaultKind::Delay(time)) => *time = duration(value)?,
        ("size", FaultKind::Oversize(size)) => {
            let bytes = units::bytes(&as_written(value)).ok().filter(|it| *it <= MAX_PADDING);
            *size = bytes.ok_or("a size of up to \"48MiB\"")?
        }
        ("status", FaultKind::HttpStatus(status, _)) => *status = number(value, 400..=599)? as u16,
        ("retry_after", FaultKind::HttpStatus(_, wait)) => {
            *wait = Some(
                units::duration(&as_written(value))
                    .or(Err("a number of seconds"))?
                    .as_secs_f64()
                    .ceil() as u64,
            )
        }
        _ => {}
    }
    Ok(())
}
