//! Plays out a world, as the records that the proxy would have written.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use mcpblame_analyze::Options;
use mcpblame_analyze::dataset::{Dataset, DatasetBuilder};
use mcpblame_analyze::diagnose::{Diagnosis, diagnose};
use mcpblame_record::{ColumnSink, Record, Selection, Text, Timestamp};

use crate::dice::Dice;
use crate::fault::{Fault, Kind};
use crate::world::{HOUR, MISTAKES, World};

pub(crate) const START: f64 = 1_772_409_600.0;
pub(crate) const NEW: &str = "4.2.0";

pub(crate) const STATUSES: [&str; 3] = ["archived", "open", "closed"];

pub(crate) struct Played {
    pub(crate) records: Vec<Record>,
    /// Those that the fault struck, without retries.
    pub(crate) bad_calls: usize,
    pub(crate) bad_sessions: usize,
    /// Calls that it is about, that it did not meet, and that went well.
    pub(crate) good_calls: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) tenant: usize,
    pub(crate) replica: usize,
    pub(crate) is_new: bool,
    pub(crate) has_new_client: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) caller: Caller,
    pub(crate) time: f64,
    pub(crate) tool: usize,
    pub(crate) has_option: bool,
    pub(crate) status: &'static str,
    /// Its place in its session.
    pub(crate) session_start: f64,
    pub(crate) pause: f64,
    pub(crate) overlaps: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Good,
    Mistake(usize),
    /// The user pressed Escape.
    Cancelled,
    Struck,
}

struct Log<'a> {
    world: &'a World,
    fault: Option<&'a Fault>,
    dice: &'a mut Rng,
    records: Vec<Record>,
    session: usize,
    counts: [usize; 3],
    /// How much likelier this session's task is to find nothing.
    bad_luck: f64,
    shapes: BTreeSet<Text>,
}

pub(crate) fn play(dice: &mut Rng, world: &World, fault: Option<&Fault>) -> Played {
    let mut log = Log {
        world,
        fault,
        dice,
        records: Vec::new(),
        session: 0,
        counts: [0; 3],
        bad_luck: 1.0,
        shapes: BTreeSet::new(),
    };
    for sdk in ["1.15.0", "2.4.1"] {
        let packages = Some(vec!["anyio@4.9.0".into(), format!("mcp@{sdk}").into()]);
        log.define(Record {
            event: text("mcp_dependencies"),
            dependencies_hash: text(sdk),
            packages,
            ..Record::default()
        });
    }
    // A fleet's traffic keeps its pace through the change, and until the logs end.
    let [before, after] = world.sessions;
    let parts = match world.is_laptop {
        true => vec![(before, 0.0, world.change), (after, world.change, 1.0)],
        false => vec![(before + after, 0.0, 1.0)],
    };
    for (sessions, from, until) in parts {
        (0..sessions).for_each(|_| log.session(from, until));
    }
    let [bad_calls, bad_sessions, good_calls] = log.counts;
    log.records.sort_by_key(|it| it.ts);
    Played { records: log.records, bad_calls, bad_sessions, good_calls }
}

impl Played {
    pub(crate) fn datasets(&self) -> Vec<Dataset> {
        let mut builder = DatasetBuilder::new(Selection::default());
        self.records.iter().for_each(|it| builder.add(it.clone()));
        builder.finish()
    }

    pub(crate) fn diagnosis(&self) -> Diagnosis {
        diagnose(self.datasets(), &Options::default()).remove(0)
    }
}

fn text(value: impl ToString) -> Option<Text> {
    Some(value.to_string().into())
}

/// From zero at night to one at the busiest time.
fn daylight(time: f64, busiest: f64) -> f64 {
    0.5 + 0.5 * (std::f64::consts::TAU * (time - busiest) / (24.0 * HOUR)).cos()
}

/// `START` is a Monday.
fn weekday_share(time: f64) -> f64 {
    if (time / (24.0 * HOUR)) as u32 % 7 < 5 { 1.0 } else { 0.25 }
}

impl Log<'_> {
    fn arrive(&mut self, from: f64, until: f64) -> Call {
        let world = self.world;
        let sizes: Vec<_> = (1..=world.tenants.len()).map(|rank| 1.0 / rank as f64).collect();
        loop {
            let (tenant, at) =
                (self.dice.weighted(&sizes), from + (until - from) * self.dice.f64());
            let own = &world.tenants[tenant];
            let time = at * world.span;
            if self
                .dice
                .chance(weekday_share(time) * (0.1 + 0.9 * daylight(time, own.busiest_time)))
            {
                let replica = self.dice.usize(..world.replicas);
                let has_new_client = own.client == world.tenants[0].client
                    && self.has(Kind::Client)
                    && self.dice.chance(3.0 * (at - world.change));
                let caller =
                    Caller { tenant, replica, is_new: world.is_new(replica, at), has_new_client };
                return Call {
                    caller,
                    time,
                    tool: 0,
                    has_option: false,
                    status: "",
                    session_start: time,
                    pause: 0.0,
                    overlaps: false,
                };
            }
        }
    }

    /// Each session has a task, with favourite tools, and goes better or worse as a whole.
    fn session(&mut self, from: f64, until: f64) {
        let (world, mut call) = (self.world, self.arrive(from, until));
        self.session += 1;
        let fault = self.fault;
        let strikes = |dice: &mut Rng, call: &Call| {
            fault.is_some_and(|it| it.meets(world, call) && dice.chance(it.strength))
        };
        let symptom = fault.map(|it| it.kind.symptom());
        let is_of_sessions = matches!(symptom, Some("start" | "dropped" | "traffic"));
        if is_of_sessions && strikes(self.dice, &call) {
            self.counts[1] += 1;
            return match symptom {
                Some("start") => self.crash(&call),
                Some("dropped") => self.leave_after_handshake(&call),
                _ => {}
            };
        }
        // A client now and then only checks that the server is there.
        if world.has_sessions && self.dice.chance(0.03) {
            return self.leave_after_handshake(&call);
        }
        let session_kind = text(if world.has_sessions { "protocol" } else { "derived" });
        self.records.push(Record { session_kind, ..self.record("mcp_session_start", &call) });

        let tenant = &world.tenants[call.caller.tenant];
        let mix: Vec<_> = tenant.mix.iter().map(|it| it * self.dice.factor(0.8)).collect();
        let clumsiness = tenant.clumsiness * self.dice.factor(0.6);
        let length = world.mean_calls * self.dice.factor(if world.is_laptop { 0.5 } else { 0.9 });
        self.bad_luck = self.dice.factor(0.6);
        let bad_calls = self.counts[0];
        for _ in 0..length.ceil() as usize {
            if call.time > world.span && !world.is_laptop {
                break;
            }
            call.tool = self.dice.weighted(&mix);
            let tool = &world.tools[call.tool];
            call.status = self.dice.pick(&STATUSES);
            call.has_option = self.dice.chance(tool.option_share);
            if !world.has_sessions {
                call.caller.replica = self.dice.usize(..world.replicas);
                call.caller.is_new = world.is_new(call.caller.replica, call.time / world.span);
            }
            let is_fixed = call.caller.is_new && world.release.fixes_a_tool && call.tool == 1;
            let option_factor = if call.has_option { tool.option_factor } else { 1.0 };
            let rate = if is_fixed { 0.0 } else { tool.error_rate * clumsiness * option_factor };
            let mistake = Ending::Mistake(tool.mistakes[self.dice.weighted(&[0.75, 0.2, 0.05])]);
            let is_struck = !is_of_sessions && strikes(self.dice, &call);
            let ending = match fault.map(|it| it.kind) {
                _ if self.dice.chance(rate.min(0.9)) => mistake,
                Some(Kind::CanaryMoreErrors)
                    if is_struck
                        && self
                            .dice
                            .chance((fault.map_or(0.0, |it| it.factor - 1.0) * rate).min(0.9)) =>
                {
                    self.counts[0] += 1;
                    mistake
                }
                Some(kind) if is_struck && kind != Kind::CanaryMoreErrors => Ending::Struck,
                _ if self.dice.chance(0.003) => Ending::Cancelled,
                _ => Ending::Good,
            };
            self.counts[0] += usize::from(ending == Ending::Struck);
            let is_usual = fault.is_some_and(|it| it.is_about(&call) && !it.meets(world, &call));
            self.counts[2] += usize::from(is_usual && ending == Ending::Good);
            self.attempts(&mut call, ending);
        }
        self.counts[1] += usize::from(self.counts[0] > bad_calls);
    }

    /// After an error an agent often tries again, with the same call or another, and fails again.
    fn attempts(&mut self, call: &mut Call, ending: Ending) {
        let mut is_identical = false;
        while self.write(call, ending, is_identical) && self.dice.chance(0.35) {
            is_identical = self.dice.chance(0.3);
        }
        // A model sends some calls together, and its user sometimes goes away for a while.
        let last = self.records.last().map(|it| {
            (it.ts.unwrap().micros() as f64 / 1e6 - START, it.duration_ms.unwrap() / 1000.0)
        });
        call.overlaps = self.dice.chance(0.1);
        call.pause = match self.dice.chance(0.05) {
            _ if call.overlaps => 0.0,
            true => self.dice.between(120.0, 1500.0),
            false => self.dice.between(1.0, 60.0),
        };
        call.time = match last.filter(|_| call.overlaps) {
            Some((start, seconds)) => start + seconds / 2.0,
            None => call.time + call.pause,
        };
    }

    fn has(&self, kind: Kind) -> bool {
        self.fault.is_some_and(|it| it.kind == kind)
    }

    /// Behind a balancer, the proxy knows only what the replies say.
    fn is_beside(&self) -> bool {
        !self.has(Kind::CanaryHidden)
    }

    fn side(&self) -> Option<Text> {
        text(if self.world.is_laptop || !self.is_beside() { "client" } else { "server" })
    }

    fn define(&mut self, record: Record) {
        let ts = Some(Timestamp::from_unix(START));
        self.records.push(Record { ts, server: text("crm"), side: self.side(), ..record });
    }

    /// Sets the items and the shape of a result.
    fn outline(&mut self, call: &Call, is_struck: bool, record: &mut Record) {
        let (world, tool) = (self.world, &self.world.tools[call.tool]);
        let is_emptied = is_struck && (self.has(Kind::CanaryEmpty) || self.has(Kind::LaptopEmpty));
        let is_empty = is_emptied || self.dice.chance((tool.empty_rate * self.bad_luck).min(0.8));
        let owner = match is_struck {
            true if self.has(Kind::CutoverFieldGone) => None,
            true if self.has(Kind::LaptopFieldNull) => Some("/owner:null"),
            _ => Some(if self.dice.chance(0.02) { "/owner:null" } else { "/owner:text" }),
        };
        let optional = [
            self.dice.chance(tool.note_share).then_some("/note:text"),
            call.has_option.then_some("/details:number"),
            (call.caller.is_new && world.release.adds_a_field).then_some("/weekday:text"),
        ];
        let fields = [Some("/id:number"), owner]
            .into_iter()
            .chain(optional)
            .flatten()
            .filter(|_| !is_empty && world.has_text);
        let paths: Vec<_> = [":object"]
            .into_iter()
            .chain(fields)
            .map(|it| Text::from(format!("structuredContent{it}")))
            .collect();
        let hash = Text::from(paths.concat());
        let found = (8.0 * self.dice.factor(0.8)).ceil() as i64;
        let items = if is_struck && self.has(Kind::CanaryCeiling) { found.min(5) } else { found };
        (record.result_items, record.result_shape) =
            (Some(if is_empty { 0 } else { items }), Some(hash.clone()));
        // Two searches now and then find the same.
        let is_ignored = (is_struck && self.has(Kind::CutoverIgnored))
            || (call.has_option && self.dice.chance(0.03));
        record.ignored_arguments = (record.result_items > Some(1))
            .then(|| Vec::from_iter(text("option").filter(|_| is_ignored)));
        if self.shapes.insert(hash.clone()) {
            self.define(Record {
                event: text("mcp_shape"),
                result_shape: Some(hash),
                paths: Some(paths),
                ..Record::default()
            });
        }
    }

    fn record(&self, event: &str, call: &Call) -> Record {
        let (world, caller) = (self.world, call.caller);
        let is_new_release = caller.is_new && !self.has(Kind::LaptopDependency);
        let (version, client) =
            (if is_new_release { NEW } else { "4.1.6" }, world.tenants[caller.tenant].client);
        let is_beside = self.is_beside();
        Record {
            event: text(event),
            ts: Some(Timestamp::from_unix(START + call.time)),
            server: text("crm"),
            side: self.side(),
            dependencies_hash: text(if caller.is_new { "2.4.1" } else { "1.15.0" })
                .filter(|_| world.is_laptop),
            transport: text(if world.is_laptop { "stdio" } else { "http" }),
            session_id: if world.has_sessions {
                text(self.session)
            } else {
                text(format!("of-{}", caller.tenant))
            },
            tenant: text(format!("tenant-{}", caller.tenant)),
            instance: text(format!("pod-{}", caller.replica)).filter(|_| is_beside),
            server_version: text(version),
            build: text(format!("crm@{version}")).filter(|_| is_beside),
            protocol_version: text(if caller.is_new { "2025-11-25" } else { "2025-06-18" }),
            client_name: text(format!("client-{client}")),
            client_version: text(if caller.has_new_client { "2.0" } else { "1.0" }),
            ..Record::default()
        }
    }

    fn crash(&mut self, call: &Call) {
        self.records.push(Record {
            server_version: None,
            protocol_version: None,
            failed: Some(true),
            outcome: text("error"),
            exit_code: Some(1),
            ..self.record("mcp_session", call)
        });
    }

    fn leave_after_handshake(&mut self, call: &Call) {
        let (outcome, duration_ms) = (text("ok"), Some(5.0));
        let ended = Record {
            outcome,
            duration_ms,
            failed: Some(false),
            ..self.record("mcp_session", call)
        };
        self.records.push(Record {
            event: text("mcp_call"),
            method: text("initialize"),
            ..ended.clone()
        });
        self.records.push(Record { end_reason: text("deleted"), ..ended });
    }

    /// True if it failed.
    fn write(&mut self, call: &mut Call, ending: Ending, is_identical: bool) -> bool {
        let (world, tool) = (self.world, &self.world.tools[call.tool]);
        let symptom = self.fault.filter(|_| ending == Ending::Struck).map(|it| it.kind.symptom());
        let [time_factor, size_factor] = match call.caller.is_new {
            true => [world.release.time_factor, world.release.size_factor],
            false => [1.0; 2],
        };
        let load = 1.0 + 0.5 * daylight(call.time, 14.0 * HOUR);
        let mut ms = tool.median_ms * time_factor * load * self.dice.factor(tool.spread);
        // Real latencies have a heavy tail.
        ms *= if self.dice.chance(0.02) { self.dice.between(2.0, 50.0) } else { 1.0 };
        let mut bytes = tool.median_bytes * size_factor * self.dice.factor(tool.spread);
        match symptom {
            Some("slow") => {
                let since = (call.time / world.span - world.change) / (1.0 - world.change);
                let grown = if self.has(Kind::Drift) { since } else { 1.0 };
                ms += grown * self.fault.map_or(0.0, |it| (it.factor - 1.0) * ms + it.delay_ms);
            }
            Some("size") if self.has(Kind::CutoverSize) => bytes *= 10.0,
            Some("hang") => ms = 20_000.0,
            _ => {}
        }
        let error = match ending {
            Ending::Mistake(number) if call.caller.is_new && world.release.rewords_errors => {
                Some(format!("Request refused. {}", MISTAKES[number]))
            }
            Ending::Mistake(number) => Some(MISTAKES[number].to_owned()),
            _ if ending == Ending::Struck && self.has(Kind::LaptopSignIn) => {
                Some("The token has expired".to_owned())
            }
            _ => (symptom == Some("error"))
                .then(|| "Backend error {}: the query has crashed".to_owned()),
        };
        let has_reply = ending != Ending::Cancelled && symptom != Some("hang");
        let failed = error.is_some();
        let arguments =
            ["status:string", "option:boolean"].into_iter().take(1 + usize::from(call.has_option));
        let mut record = Record {
            method: text("tools/call"),
            tool: text(format!("tool_{}", call.tool)),
            outcome: text(if failed {
                "tool_error"
            } else if has_reply {
                "ok"
            } else {
                "cancelled"
            }),
            failed: Some(failed),
            counted: Some(has_reply),
            error_message: error
                .filter(|_| world.has_text)
                .and_then(|it| text(it.replace("{}", &self.dice.u32(..).to_string()))),
            duration_ms: Some(ms),
            response_bytes: Some(bytes as i64),
            arg_types: Some(arguments.map(Text::from).collect()),
            arg_values: world
                .has_values
                .then(|| Arc::new([("status".into(), call.status.into())].into())),
            flags: is_identical.then(|| vec!["identical_retry".into()]),
            ..self.record("mcp_call", call)
        };
        if ending == Ending::Struck && self.has(Kind::CutoverErrorAsSuccess) {
            record.flags = Some(vec!["suspected_error".into()]);
            record.error_message =
                text("HTTP 503: the index is unavailable").filter(|_| world.has_text);
        } else if has_reply && !failed {
            self.outline(call, ending == Ending::Struck, &mut record);
        }
        if ending == Ending::Struck && self.has(Kind::CanaryHidden) {
            (record.server_version, record.protocol_version) = (None, None);
        }
        self.records.push(record);
        call.time += ms / 1000.0 + 1.0;
        failed
    }
}
