//! The dimensions along which one server's calls can be split, each with its values.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::{Side, Text};

use super::ranking::ranked;
use crate::dataset::{Dataset, Source, Span};

/// The places of the first axes.
pub(super) const VERSION: usize = 0;
pub(super) const BUILD: usize = 1;
pub(super) const CONTRACT: usize = 3;
pub(super) const TOOL: usize = 4;

const MAX_LABELS: usize = 32;
/// For each tool: those that are sent most often.
const MAX_ARGUMENTS: usize = 64;

/// In a cause of several conditions, the first of these gives the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    Build,
    Client,
    Tenant,
    Time,
    Data,
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    /// A version, a build, a list of dependencies or a contract.
    Release,
    /// An instance or a label, where the proxy ran beside the server.
    Replica,
    /// The versions of a client that has had several.
    ClientRelease,
    /// A tenant, a client, or where the client ran.
    Caller,
    /// It follows from the releases of both peers, so it is blamed only if neither is.
    Protocol,
    Tool,
    /// Its values are types, and `None` for the argument's absence.
    Argument {
        tool: Option<Text>,
        name: Text,
    },
    /// Its values are those that were recorded of an argument.
    ArgumentValue {
        tool: Option<Text>,
        name: Text,
    },
}

/// The number in a row that an axis's values are sets of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Facet {
    Source,
    Tenant,
    Request,
}

pub(super) struct Axis {
    pub(super) dimension: Text,
    pub(super) family: Family,
    pub(super) kind: Kind,
    pub(super) facet: Facet,
    pub(super) values: Vec<Value>,
    /// Members that are on neither side of any split. A failed call often lacks a field just because
    /// it failed, so the lack must not pass for a cause.
    pub(super) unknown: Vec<u32>,
}

pub(super) struct Value {
    pub(super) text: Option<Text>,
    /// Numbers in the axis's facet.
    pub(super) members: Vec<u32>,
    pub(super) seen: Span,
    /// For a release, the one package that it was installed as. A server often reports its SDK's
    /// version as its own, and nobody can go back to that.
    pub(super) package: Option<Text>,
}

impl Axis {
    fn new(
        dimension: &str,
        (family, kind, facet): (Family, Kind, Facet),
        members: impl Iterator<Item = (u32, Option<Text>)>,
    ) -> Self {
        let mut values = BTreeMap::<Option<Text>, Vec<u32>>::new();
        members.for_each(|(member, text)| values.entry(text).or_default().push(member));
        let value = |(text, members)| Value { text, members, seen: Span::default(), package: None };
        let values = values.into_iter().map(value).collect();
        Self { dimension: dimension.into(), family, kind, facet, values, unknown: Vec::new() }
    }

    fn without_unknown(mut self) -> Self {
        if self.values.first().is_some_and(|it| it.text.is_none()) {
            self.unknown = self.values.remove(0).members;
        }
        self
    }

    pub(super) fn find(&self, text: &str) -> Option<u32> {
        self.values.iter().position(|it| it.text.as_deref() == Some(text)).map(|it| it as u32)
    }

    /// Whether its values should all fare alike, so that any difference is trouble. Callers and
    /// requests differ on the best of days.
    pub(super) fn is_deployed(&self) -> bool {
        matches!(self.kind, Kind::Release | Kind::Replica | Kind::ClientRelease)
    }

    pub(super) fn is_argument(&self) -> bool {
        matches!(self.kind, Kind::Argument { .. } | Kind::ArgumentValue { .. })
    }

    /// The value that appeared last.
    pub(super) fn newest(&self) -> Option<u32> {
        let seen = (0..).zip(&self.values).filter_map(|(at, it)| Some((it.seen.first()?, at)));
        seen.max().map(|it| it.1)
    }
}

/// `requests` are those that were counted, each with its calls.
pub(super) fn of_fields(
    data: &Dataset,
    sightings: &[Span],
    requests: impl Iterator<Item = (u32, u64)>,
) -> Vec<Axis> {
    let of_sources = |name: &str, family, kind, pick: &dyn Fn(&Source) -> Option<Text>| {
        let members = data.sources.iter().map(|(id, source)| (id, pick(source)));
        let mut axis = Axis::new(name, (family, kind, Facet::Source), members);
        for value in &mut axis.values {
            value.seen = Span::covering(value.members.iter().map(|&id| sightings[id as usize]));
            let package_of = |source: &Source| match axis.kind {
                Kind::Release => source.package().cloned(),
                Kind::ClientRelease => Some(
                    format!("{}@{}", source.client_name.as_ref()?, value.text.as_ref()?).into(),
                ),
                _ => None,
            };
            let packages: BTreeSet<_> =
                value.members.iter().filter_map(|&id| package_of(&data.sources[id])).collect();
            value.package = packages.first().filter(|_| packages.len() == 1).cloned();
        }
        axis
    };
    let release = |name, pick| of_sources(name, Family::Build, Kind::Release, pick);
    let client = |name, kind, pick| of_sources(name, Family::Client, kind, pick);
    let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, source) in data.sources.iter() {
        versions.entry(&source.client_name).or_default().extend(&source.client_version);
    }
    let updated =
        |it: &Source| it.client_version.clone().filter(|_| versions[&it.client_name].len() > 1);
    let tools =
        data.requests.iter().map(|(id, it)| (id, it.name().filter(|_| it.is_work).cloned()));
    let known = [
        release("server_version", &|it| it.version.clone()),
        release("build", &|it| it.build.clone()),
        release("dependencies_hash", &|it| it.dependencies.clone()),
        release("contract_hash", &|it| it.contract.clone()),
        Axis::new("tool", (Family::Data, Kind::Tool, Facet::Request), tools),
        client("client_name", Kind::Caller, &|it| it.client_name.clone()),
        client("client_version", Kind::ClientRelease, &updated),
        client("protocol_version", Kind::Protocol, &|it| it.protocol_version.clone()),
    ];
    let mut axes: Vec<_> = known.into_iter().map(Axis::without_unknown).collect();

    // Where the proxy ran is a fact about whichever peer it ran beside.
    let (family, kind) = match data.side == Side::Server.word() {
        true => (Family::Build, Kind::Replica),
        false => (Family::Client, Kind::Caller),
    };
    axes.push(of_sources("instance", family, kind.clone(), &|it| it.instance.clone()));
    let labels = data.sources.iter().filter_map(|(_, source)| source.labels.as_ref());
    let keys: BTreeSet<_> = labels.flat_map(|labels| labels.keys()).collect();
    for key in keys.into_iter().take(MAX_LABELS) {
        let pick = |it: &Source| it.labels.as_ref()?.get(key).cloned();
        axes.push(of_sources(&format!("labels.{key}"), family, kind.clone(), &pick));
    }

    let tenants = data.tenants.iter().map(|(id, tenant)| (id, tenant.clone()));
    axes.push(Axis::new("tenant", (Family::Tenant, Kind::Caller, Facet::Tenant), tenants));
    axes.extend(of_arguments(data, &ranked(requests)));
    axes
}

/// Within each tool; and across them, for an argument that several take or a row that names no tool.
fn of_arguments(data: &Dataset, requests: &[(u32, u64)]) -> Vec<Axis> {
    let mut tools = BTreeMap::<Option<&Text>, Vec<(u32, u64)>>::new();
    for &(id, calls) in requests.iter().filter(|(id, _)| data.requests[*id].is_work) {
        tools.entry(data.requests[id].name()).or_default().push((id, calls));
    }
    let most_sent = |requests: &[(u32, u64)]| {
        let sent = requests.iter().flat_map(|&(id, calls)| {
            data.requests[id].arguments.iter().map(move |(name, _)| (name, calls))
        });
        ranked(sent).into_iter().take(MAX_ARGUMENTS)
    };
    let axis = |tool: Option<&Text>, name: &Text, requests: &[(u32, u64)]| {
        let type_in = |&(id, _): &(u32, u64)| {
            let found = data.requests[id].arguments.iter().find(|(sent, _)| sent == name);
            (id, found.map(|(_, kind)| kind.clone().unwrap_or_default()))
        };
        let kind = Kind::Argument { tool: tool.cloned(), name: name.clone() };
        Axis::new("argument", (Family::Data, kind, Facet::Request), requests.iter().map(type_in))
    };
    let mut axes = Vec::new();
    let mut takers = BTreeMap::<&Text, (u64, Vec<Option<&Text>>)>::new();
    for (&tool, requests) in &tools {
        for (name, calls) in most_sent(requests) {
            axes.extend(tool.is_some().then(|| axis(tool, name, requests)));
            axes.extend(tool.is_some().then(|| of_values(data, tool, name, requests)));
            let (all_calls, tools) = takers.entry(name).or_default();
            *all_calls += calls;
            tools.push(tool);
        }
    }
    takers.retain(|_, (_, tools)| tools.len() > 1 || tools[0].is_none());
    let shared = ranked(takers.iter().map(|(name, it)| (*name, it.0)));
    for (name, _) in shared.into_iter().take(MAX_ARGUMENTS) {
        let requests: Vec<_> =
            takers[name].1.iter().flat_map(|tool| &tools[tool]).copied().collect();
        axes.push(axis(None, name, &requests));
    }
    axes.retain(|axis| axis.values.len() > 1);
    axes
}

fn of_values(data: &Dataset, tool: Option<&Text>, name: &Text, requests: &[(u32, u64)]) -> Axis {
    let recorded = requests.iter().filter_map(|&(id, _)| {
        Some((id, Some(data.requests[id].values.as_ref()?.get(name)?.clone())))
    });
    let kind = Kind::ArgumentValue { tool: tool.cloned(), name: name.clone() };
    let unknown =
        requests.iter().map(|it| it.0).filter(|&id| data.requests[id].values.is_none()).collect();
    Axis { unknown, ..Axis::new("argument", (Family::Data, kind, Facet::Request), recorded) }
}
