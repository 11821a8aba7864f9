//! JSONL to keyed columns. A line as we write them is checked and hashed, and no record is built of it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use mcpblame_record::json::Json;
use mcpblame_record::{
    Event, FIELDS, Field, Flag, Group, Member, PlainLines, Timestamp, pick_fields, text_key,
};

use super::jsonl::{Line, lines_of, read_line};
use crate::keyed::{KeyedRows, ReadGroup};
use crate::seen::IdKey;

const USUAL_LINE_BYTES: usize = 600;
const TRAFFIC: [Event; 3] = [Event::Call, Event::Session, Event::SessionStart];

/// What a field is to a row, beside being in groups.
#[derive(Clone, Copy)]
enum Role {
    Event,
    Id,
    Time,
    EndTime,
    FailureTime,
    Session,
    Run,
    Flags,
    Duration,
    RequestBytes,
    ResponseBytes,
}

const ROLES: [(Role, &str); 11] = [
    (Role::Event, "event"),
    (Role::Id, "id"),
    (Role::Time, "ts"),
    (Role::EndTime, "end_ts"),
    (Role::FailureTime, "first_failure_ts"),
    (Role::Session, "session_id"),
    (Role::Run, "run_id"),
    (Role::Flags, "flags"),
    (Role::Duration, "duration_ms"),
    (Role::RequestBytes, "request_bytes"),
    (Role::ResponseBytes, "response_bytes"),
];

/// Fields are known by their positions.
pub(super) struct Layout {
    groups: Vec<Vec<&'static Field>>,
    of_roles: [usize; ROLES.len()],
    /// For each field, its role and whether it is in any group.
    fields: Vec<(Option<Role>, bool)>,
}

impl Layout {
    pub(super) fn new(groups: &[Group]) -> Self {
        let position = |name: &str| Field::named(name).map_or(0, |it| it.position);
        let of_field = |field: &Field| {
            (
                ROLES.iter().find(|it| it.1 == field.name).map(|it| it.0),
                groups.iter().any(|it| it.contains(&field.name)),
            )
        };
        Self {
            groups: groups
                .iter()
                .map(|group| FIELDS.iter().filter(|it| group.contains(&it.name)).collect())
                .collect(),
            of_roles: ROLES.map(|it| position(it.1)),
            fields: FIELDS.iter().map(of_field).collect(),
        }
    }
}

/// What each field was when a line last had it.
#[derive(Default)]
struct Latest {
    hashes: Vec<u64>,
    /// By role. Such a line is left to the full parser.
    is_unusual: [bool; ROLES.len()],
    is_injected: bool,
    /// Of any line so far. Another reader may take such a time differently.
    has_offset: bool,
    id: Option<IdKey>,
    time: Option<Timestamp>,
    session: u64,
    run: u64,
    duration_ms: f64,
    request_bytes: i64,
    response_bytes: i64,
}

impl Latest {
    #[inline(always)]
    fn set(&mut self, layout: &Layout, Member { field, value }: Member<'_>) {
        let (role, is_in_group) = layout.fields[field.position];
        if is_in_group {
            self.hashes[field.position] =
                FixedState::with_seed(field.position as u64).hash_one(value);
        }
        if let Some(role) = role {
            self.is_unusual[role as usize] = self.set_role(role, value).is_none();
        }
    }

    #[inline(always)]
    fn set_role(&mut self, role: Role, value: &str) -> Option<()> {
        let text = || &value[1..value.len() - 1];
        let unescaped =
            || Some(text()).filter(|raw| memchr::memchr(b'\\', raw.as_bytes()).is_none());
        match role {
            Role::Event => TRAFFIC.contains(&Event::parse(text())?).then_some(())?,
            Role::Id => self.id = Some(IdKey::new(unescaped()?)),
            Role::Time | Role::EndTime | Role::FailureTime => {
                let time = Timestamp::parse(text())?;
                self.has_offset |= !text().ends_with('Z');
                self.time = if matches!(role, Role::Time) { Some(time) } else { self.time };
            }
            Role::Session => self.session = text_key(Some(unescaped()?)),
            Role::Run => self.run = text_key(Some(unescaped()?)),
            Role::Flags => {
                let mut flags = Json::whole(value.as_bytes()).elements();
                self.is_injected =
                    flags.any(|value| value.as_str().is_some_and(|it| it == Flag::Injected.word()));
            }
            Role::Duration => self.duration_ms = value.parse().ok()?,
            Role::RequestBytes => self.request_bytes = value.parse().ok()?,
            Role::ResponseBytes => self.response_bytes = value.parse().ok()?,
        }
        Some(())
    }

    /// `fields` says which of them the line has. Returns whether it is a call or a session.
    fn add_row(&self, layout: &Layout, fields: &[bool], rows: &mut KeyedRows) -> bool {
        let has = |role: Role| fields[layout.of_roles[role as usize]];
        if !has(Role::Event)
            || ROLES.iter().any(|&(role, _)| self.is_unusual[role as usize] && has(role))
        {
            return false;
        }
        let size = |role, bytes: i64| if has(role) { bytes as f32 } else { f32::NAN };
        rows.ids.push(self.id.filter(|_| has(Role::Id)));
        rows.injected.push(self.is_injected && has(Role::Flags));
        rows.times.push(self.time.filter(|_| has(Role::Time)));
        rows.session_ids.push(if has(Role::Session) { self.session } else { 0 });
        rows.run_ids.push(if has(Role::Run) { self.run } else { 0 });
        rows.durations_ms.push(if has(Role::Duration) { self.duration_ms } else { f64::NAN });
        rows.request_bytes.push(size(Role::RequestBytes, self.request_bytes));
        rows.response_bytes.push(size(Role::ResponseBytes, self.response_bytes));
        for (keys, group) in rows.keys.iter_mut().zip(&layout.groups) {
            keys.push(
                group
                    .iter()
                    .map(|field| self.hashes[field.position] * u64::from(fields[field.position]))
                    .fold(0, u64::wrapping_add),
            );
        }
        true
    }
}

pub(super) struct KeyedLines {
    pub(super) rows: KeyedRows,
    pub(super) read: ReadGroup,
    /// The other lines, numbered from 1 and without their text.
    pub(super) others: Vec<Line<'static>>,
    pub(super) count: u64,
    /// Whether another reader would take the lines as we do.
    pub(super) is_plain: bool,
}

/// With no groups in the layout, every line is among the others.
pub(super) fn split(bytes: Vec<u8>, layout: Arc<Layout>) -> KeyedLines {
    let (mut plain, mut latest) =
        (PlainLines::default(), Latest { hashes: vec![0; FIELDS.len()], ..Latest::default() });
    let mut rows = KeyedRows::with_capacity(layout.groups.len(), bytes.len() / USUAL_LINE_BYTES);
    let (mut places, mut others, mut count, mut start) = (Vec::new(), Vec::new(), 0, 0);
    let (whole, mut is_plain) = (simdutf8::basic::from_utf8(&bytes).ok(), true);
    for line in lines_of(&bytes) {
        let place = start..start + line.trim_ascii_end().len();
        let text = match whole {
            _ if layout.groups.is_empty() => None,
            Some(whole) => Some(&whole[place.clone()]),
            None => str::from_utf8(&bytes[place.clone()]).ok(),
        };
        let fields = text.and_then(|text| plain.split(text, |member| latest.set(&layout, member)));
        count += 1;
        if fields.is_some_and(|it| latest.add_row(&layout, &it, &mut rows)) {
            places.push(place);
        } else {
            let mut keep = |Line { number, parsed, is_terminated, .. }: Line<'_>| {
                // Short lines that are no records would take far more room than their text.
                if !parsed.as_ref().is_ok_and(|it| it.record.event().is_none()) {
                    others.push(Line { number, text: &[], parsed, is_terminated });
                }
                Ok(())
            };
            is_plain &= read_line(line, count, &mut keep).unwrap_or(false);
        }
        start += line.len();
    }
    is_plain &= !latest.has_offset;
    let read = move |group: usize, row: usize| {
        pick_fields(&bytes[places[row].clone()], &layout.groups[group])
    };
    KeyedLines { rows, read: Box::new(read), others, count, is_plain }
}
