//! Every field of every event: its name, type and meaning, and where it appears.

use crate::to_json::{write_member, write_text};
use crate::value::{FieldType, Labels, Typed, Value, ValueRef};
use crate::words::Event::{
    self, Call, Contract, Dependencies, Drift, Exchange, Gap, Notice, Pending, Session,
    SessionStart, Shape,
};
use crate::{Text, Timestamp};

pub struct Field {
    pub name: &'static str,
    /// In [`FIELDS`].
    pub position: usize,
    pub field_type: FieldType,
    pub events: &'static [Event],
    pub meaning: &'static str,
    pub get: fn(&Record) -> Option<ValueRef<'_>>,
    /// A value of another type clears the field.
    pub set: fn(&mut Record, Value),
    pub clear: fn(&mut Record),
}

macro_rules! fields {
    ($(#[doc = $meaning:literal] $name:ident: $type:ty, $events:expr;)*) => {
        /// Any event. A field that does not apply is `None`.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Record {
            $(#[doc = $meaning] pub $name: Option<$type>,)*
        }

        #[allow(non_camel_case_types)]
        enum Position {
            $($name,)*
        }

        pub(crate) const FIELD_COUNT: usize = [$(stringify!($name),)*].len();

        pub static FIELDS: &[Field] = &[$(Field {
            name: stringify!($name),
            position: Position::$name as usize,
            field_type: <$type>::TYPE,
            events: $events,
            meaning: $meaning.trim_ascii(),
            get: |record| record.$name.as_ref().map(Typed::as_value),
            set: |record, value| record.$name = Typed::from_value(value),
            clear: |record| record.$name = None,
        },)*];

        impl Field {
            pub fn named(name: &str) -> Option<&'static Field> {
                match name {
                    $(stringify!($name) => Some(&FIELDS[Position::$name as usize]),)*
                    _ => None,
                }
            }
        }

        impl Record {
            /// Appends one JSON object and a line feed.
            pub fn write_line(&self, out: &mut Vec<u8>) {
                out.push(b'{');
                $(if let Some(value) = &self.$name {
                    write_member(concat!('"', stringify!($name), "\":"), value.as_value(), out);
                })*
                if out.last() == Some(&b',') {
                    out.pop();
                }
                out.extend_from_slice(b"}\n");
            }
        }
    };
}

impl Field {
    /// The columns of an event's table.
    pub fn for_event(event: Event) -> impl Iterator<Item = &'static Field> {
        FIELDS.iter().filter(move |field| field.events.contains(&event))
    }
}

const ALL: &[Event] = Event::ALL;
const TRAFFIC: &[Event] = &[Call, SessionStart, Session, Pending];
const BUILDS: &[Event] = &[Call, SessionStart, Session, Contract, Drift, Pending];
const REQUESTS: &[Event] = &[Call, Pending];
const RESULTS: &[Event] = &[Call, Session];
const SESSIONS: &[Event] = &[SessionStart, Session];

fields! {
    /// The kind of record.
    event: Text, ALL;
    /// The version of the record format: 1.
    schema: i64, ALL;
    /// When it began, in UTC with six decimals, so that it sorts as text.
    ts: Timestamp, ALL;
    /// Unique, and kept through compaction. Readers drop repeats.
    id: Text, ALL;
    /// The operator's name for the server: `--server`, or else its package, script or host.
    server: Text, ALL;
    /// `client`, or `server` for a proxy in front of exactly one replica.
    side: Text, ALL;
    /// The host or pod that the proxy ran on.
    instance: Text, ALL;
    /// From `--label`.
    labels: Labels, ALL;
    /// The proxy's own id for the session, never the protocol's.
    session_id: Text, &[Call, SessionStart, Session, Contract, Drift, Notice, Exchange, Pending];
    /// From `--run-id` or `--run-id-header`.
    run_id: Text, TRAFFIC;
    /// From `--tenant` or `--tenant-header`, or else a keyed hash of the caller's identity.
    tenant: Text, BUILDS;
    /// The name that the server reported.
    server_name: Text, BUILDS;
    /// The version that the server reported. Absent when it is empty or cannot be known.
    server_version: Text, BUILDS;
    /// Where `server_version` came from.
    version_source: Text, TRAFFIC;
    /// From `--build` or `--build-header`, or what a stdio command ran: an identity that does not rest on the self-report.
    build: Text, BUILDS;
    /// `c1:` and a hash of the complete tool list, where that list is known to apply.
    contract_hash: Text, BUILDS;
    /// `d1:` and a hash of the packages that are installed beside a stdio server.
    dependencies_hash: Text, &[Call, SessionStart, Session, Pending, Dependencies];
    /// The name that the client reported.
    client_name: Text, TRAFFIC;
    /// The version that the client reported.
    client_version: Text, TRAFFIC;
    /// The MCP revision in use.
    protocol_version: Text, TRAFFIC;
    /// `stdio`, `http` (Streamable HTTP) or `sse` (HTTP+SSE).
    transport: Text, TRAFFIC;
    /// Only on a record that `import` made: the client whose own log it came from, as in `claude-code`.
    imported_from: Text, TRAFFIC;
    /// The JSON-RPC method.
    method: Text, REQUESTS;
    /// The tool or prompt that was called.
    tool: Text, REQUESTS;
    /// The JSON-RPC id, as it was written.
    request_id: Text, REQUESTS;
    /// Who sent the request: `client` or `server`.
    requester: Text, REQUESTS;
    /// How it ended.
    outcome: Text, RESULTS;
    /// Whether that was a failure. Routine negotiation and an early cancel are not.
    failed: bool, RESULTS;
    /// Whether the call belongs in a failure rate's denominator.
    counted: bool, &[Call];
    /// The JSON-RPC code, also when it was in `isError` text. On a session, the first failure's.
    error_code: i64, RESULTS;
    /// The kind of error, judged from its code, status and wording.
    error_class: Text, RESULTS;
    /// Who a failure is put down to: `caller`, `server`, `dependency` or `unknown`.
    fault: Text, &[Call];
    /// The error's text, masked, and cut to 1,024 bytes. A success that reads like an error has one too.
    error_message: Text, RESULTS;
    /// Argument names, sorted. On a session, those of all its calls.
    args_present: Vec<Text>, &[Call, Session, Pending];
    /// Each argument's JSON type, as in `limit:integer`.
    arg_types: Vec<Text>, REQUESTS;
    /// Only under `--record-values declared`: by argument, a value that the schema lists, a boolean, or a number's range, as in `100..999`.
    arg_values: Labels, &[Call];
    /// What else was seen. Beyond calls, only `injected`.
    flags: Vec<Text>, ALL;
    /// Where the call broke its tool's schemas, as in `arguments/limit:minimum`.
    violations: Vec<Text>, &[Call];
    /// From a monotonic clock. On `mcp_pending`, the wait so far.
    duration_ms: f64, &[Call, Session, Pending];
    /// The status of the response to the request's POST.
    http_status: i64, &[Call, Notice];
    /// The size of the request's JSON, decompressed.
    request_bytes: i64, REQUESTS;
    /// The size of the reply's JSON, decompressed.
    response_bytes: i64, &[Call];
    /// How many items a tool's result holds: those of its main list, or the lines of plain text.
    result_items: i64, &[Call];
    /// `s1:` and a hash of the paths and types in a tool's result, JSON inside text included.
    result_shape: Text, &[Call, Shape];
    /// Where a result is a list: the arguments in which the call differs from the session's last one that got the very same list. Mostly empty.
    ignored_arguments: Vec<Text>, &[Call];
    /// From a W3C `traceparent` in `_meta`, or else in the headers.
    trace_id: Text, REQUESTS;
    /// `process`, `protocol`, or `derived` where the protocol has no session.
    session_kind: Text, SESSIONS;
    /// The names of the client's capabilities.
    client_capabilities: Vec<Text>, &[SessionStart, Session, Contract];
    /// The names of the server's capabilities.
    server_capabilities: Vec<Text>, SESSIONS;
    /// The package, image, script or host that a stdio server's command names.
    launched: Text, &[SessionStart, Session, Notice];
    /// The exact version or digest that its command asks for.
    pinned_to: Text, &[SessionStart, Session];
    /// A short hash of the folder in which it was started.
    folder_hash: Text, &[SessionStart, Session];
    /// What ran a stdio server, such as `node 22.1.0`.
    runtime: Text, SESSIONS;
    /// When the session ended.
    end_ts: Timestamp, &[Session];
    /// Why it ended.
    end_reason: Text, &[Session];
    /// When its first failure began.
    first_failure_ts: Timestamp, &[Session];
    /// Its counted calls.
    calls: i64, &[Session];
    /// Those of them that failed.
    failed_calls: i64, &[Session];
    /// The tools and prompts that it called.
    tools: Vec<Text>, &[Session];
    /// The argument names of its failed calls.
    failed_args_present: Vec<Text>, &[Session];
    /// Every version that answered it.
    server_versions: Vec<Text>, &[Session];
    /// For a child that ended badly: its status, or 128 plus the signal.
    exit_code: i64, &[Session];
    /// For a child that ended badly: the last 4,096 bytes of its stderr, masked.
    stderr_tail: Text, &[Session];
    /// The tool list as a snapshot, in one JSON string.
    contract: Text, &[Contract];
    /// The paths behind a `result_shape`, each with its type, as in `structuredContent/items/*/id:number`.
    paths: Vec<Text>, &[Shape];
    /// The packages behind a `dependencies_hash`, each as `NAME@VERSION`.
    packages: Vec<Text>, &[Dependencies];
    /// Where those packages come from: `npm`, `pypi`, or `oci` for an image from a registry.
    ecosystem: Text, &[Dependencies];
    /// The name under which the server's package installs the program that ran, or an image's repository.
    program: Text, &[Dependencies];
    /// The `contract_hash` before the change.
    previous_hash: Text, &[Drift];
    /// Of the gravest change: `breaking`, `warning` or `info`.
    severity: Text, &[Drift];
    /// What the notice is about.
    kind: Text, &[Notice];
    /// What was noticed, masked; or what changed.
    message: Text, &[Notice, Drift];
    /// The `id` of the call.
    call_id: Text, &[Exchange, Pending];
    /// The request's JSON, with secrets masked.
    request: Text, &[Exchange];
    /// The reply's JSON, with secrets masked.
    response: Text, &[Exchange];
    /// On a gap, the requests that have no record. On a notice, the repeats that it stands for.
    count: i64, &[Gap, Notice];
    /// Lost records other than calls.
    other_count: i64, &[Gap];
    /// Why they were lost.
    reason: Text, &[Gap];
}

impl Record {
    /// Appends one JSON object with only these fields.
    pub fn write_fields<'a>(&self, fields: impl Iterator<Item = &'a Field>, out: &mut Vec<u8>) {
        out.push(b'{');
        for (name, value) in fields.filter_map(|it| Some((it.name, (it.get)(self)?))) {
            write_text(name, out);
            write_member(":", value, out);
        }
        out.pop_if(|it| *it == b',');
        out.push(b'}');
    }
}
