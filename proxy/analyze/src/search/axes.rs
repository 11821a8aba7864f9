//! The dimensions along which one server's calls can be split, each with its values.

use std::collections::{BTreeMap, BTreeSet};

use mcpblame_record::Text;

use crate::dataset::place::{PLACE_DIMENSIONS, Place};
use crate::dataset::{Source, Span};
use crate::history::Grain;
use crate::ranking::ranked;
use crate::summary::{Dictionary, Summary};

/// The numbers of the first axes.
pub(crate) const VERSION: usize = 0;
pub(crate) const BUILD: usize = 1;
pub(crate) const CONTRACT: usize = 3;
pub(crate) const TOOL: usize = 4;
pub(super) const CLIENT: usize = 5;

pub(super) const ON_TRIAL: &str = "on trial";

const MAX_LABELS: usize = 32;
/// For each tool: those that are sent most often.
const MAX_ARGUMENTS: usize = 64;

/// In a cause of several conditions, the first of these gives the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Build,
    Client,
    Tenant,
    Time,
    Data,
}

#[derive(Clone, PartialEq)]
pub(crate) enum AxisKind {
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
    /// One of `PLACE_DIMENSIONS`. Its values are steps, and a term has all from one step on.
    Place(usize),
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
pub(crate) enum Facet {
    Source,
    Tenant,
    Request,
    Place,
}

impl Facet {
    pub(crate) fn grain(self) -> Grain {
        match self {
            Self::Source | Self::Request => Grain::Cells,
            Self::Tenant => Grain::Calls,
            Self::Place => Grain::Measures,
        }
    }
}

pub(crate) struct Axis {
    pub(crate) dimension: Text,
    pub(crate) family: Family,
    pub(crate) kind: AxisKind,
    pub(crate) facet: Facet,
    pub(crate) values: Vec<AxisValue>,
    /// Members that are on neither side of any split. A failed call often lacks a field just because
    /// it failed, so the lack must not pass for a cause.
    pub(crate) unknown: Vec<u32>,
}

pub(crate) struct AxisValue {
    pub(crate) text: Option<Text>,
    /// Numbers in the axis's facet.
    pub(crate) members: Vec<u32>,
    pub(crate) seen: Span,
    /// For a release, the one package that it was installed as. A server often reports its SDK's
    /// version as its own, and nobody can go back to that.
    pub(crate) package: Option<Text>,
}

impl Axis {
    fn new(
        dimension: &str,
        (family, kind, facet): (Family, AxisKind, Facet),
        members: impl Iterator<Item = (u32, Option<Text>)>,
    ) -> Self {
        let mut values = BTreeMap::<Option<Text>, Vec<u32>>::new();
        members.for_each(|(member, text)| values.entry(text).or_default().push(member));
        let value =
            |(text, members)| AxisValue { text, members, seen: Span::default(), package: None };
        let values = values.into_iter().map(value).collect();
        Self { dimension: dimension.into(), family, kind, facet, values, unknown: Vec::new() }
    }

    fn without_unknown(mut self) -> Self {
        if self.values.first().is_some_and(|it| it.text.is_none()) {
            self.unknown = self.values.remove(0).members;
        }
        self
    }

    /// A build on trial, and the builds beside it. `sides` says which each source is, if that is known.
    pub(crate) fn of_trial(sides: &[Option<bool>]) -> Self {
        let side = |side: &Option<bool>| {
            side.map(|is_own| if is_own { ON_TRIAL } else { "others" }.into())
        };
        let kind = (Family::Build, AxisKind::Replica, Facet::Source);
        Self::new("trial", kind, (0..).zip(sides.iter().map(side))).without_unknown()
    }

    pub(crate) fn find(&self, text: &str) -> Option<u32> {
        self.values.iter().position(|it| it.text.as_deref() == Some(text)).map(|it| it as u32)
    }

    /// Whether its values should all fare alike, so that any difference is trouble. Callers and
    /// requests differ on the best of days.
    pub(crate) fn is_deployed(&self) -> bool {
        matches!(self.kind, AxisKind::Release | AxisKind::Replica | AxisKind::ClientRelease)
    }

    /// Whether a difference along it can be trouble by itself.
    pub(crate) fn is_change(&self) -> bool {
        self.is_deployed() || self.facet == Facet::Place
    }

    pub(crate) fn is_argument(&self) -> bool {
        matches!(self.kind, AxisKind::Argument { .. } | AxisKind::ArgumentValue { .. })
    }

    /// The value that appeared last.
    pub(crate) fn newest(&self) -> Option<u32> {
        let seen = (0..).zip(&self.values).filter_map(|(at, it)| Some((it.seen.first()?, at)));
        seen.max().map(|it| it.1)
    }
}

pub(crate) fn all(summary: &Summary<'_>) -> Vec<Axis> {
    let (names, sightings) = (&*summary.names, summary.sightings());
    let counted = summary.cells.iter().filter(|cell| cell.row.is_counted());
    let requests = counted.map(|cell| (cell.row.request, cell.count));
    let of_sources = |name: &str, family, kind, pick: &dyn Fn(&Source) -> Option<Text>| {
        let members = names.sources.iter().map(|(id, source)| (id, pick(source)));
        let mut axis = Axis::new(name, (family, kind, Facet::Source), members);
        for value in &mut axis.values {
            value.seen = Span::covering(value.members.iter().map(|&id| sightings[id as usize]));
            let package_of = |source: &Source| match axis.kind {
                AxisKind::Release => source.package().cloned(),
                AxisKind::ClientRelease => Some(
                    format!("{}@{}", source.client_name.as_ref()?, value.text.as_ref()?).into(),
                ),
                _ => None,
            };
            let packages: BTreeSet<_> =
                value.members.iter().filter_map(|&id| package_of(&names.sources[id])).collect();
            value.package = packages.first().filter(|_| packages.len() == 1).cloned();
        }
        axis
    };
    let release = |name, pick| of_sources(name, Family::Build, AxisKind::Release, pick);
    let client = |name, kind, pick| of_sources(name, Family::Client, kind, pick);
    let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, source) in names.sources.iter() {
        versions.entry(&source.client_name).or_default().extend(&source.client_version);
    }
    let updated =
        |it: &Source| it.client_version.clone().filter(|_| versions[&it.client_name].len() > 1);
    let tools =
        names.requests.iter().map(|(id, it)| (id, it.name().filter(|_| it.is_work).cloned()));
    let known = [
        release("server_version", &|it| it.version.clone()),
        release("build", &|it| it.build.clone()),
        release("dependencies_hash", &|it| it.dependencies.clone()),
        release("contract_hash", &|it| it.contract.clone()),
        Axis::new("tool", (Family::Data, AxisKind::Tool, Facet::Request), tools),
        client("client_name", AxisKind::Caller, &|it| it.client_name.clone()),
        client("client_version", AxisKind::ClientRelease, &updated),
        client("protocol_version", AxisKind::Protocol, &|it| it.protocol_version.clone()),
    ];
    let mut axes: Vec<_> = known.into_iter().map(Axis::without_unknown).collect();

    // Where the proxy ran is a fact about whichever peer it ran beside.
    let (family, kind) = match names.is_beside_server {
        true => (Family::Build, AxisKind::Replica),
        false => (Family::Client, AxisKind::Caller),
    };
    axes.push(of_sources("instance", family, kind.clone(), &|it| it.instance.clone()));
    let labels = names.sources.iter().filter_map(|(_, source)| source.labels.as_ref());
    let keys: BTreeSet<_> = labels.flat_map(|labels| labels.keys()).collect();
    for key in keys.into_iter().take(MAX_LABELS) {
        let pick = |it: &Source| it.labels.as_ref()?.get(key).cloned();
        axes.push(of_sources(&format!("labels.{key}"), family, kind.clone(), &pick));
    }

    let tenants = names.tenants.iter().map(|(id, tenant)| (id, tenant.clone()));
    axes.push(Axis::new("tenant", (Family::Tenant, AxisKind::Caller, Facet::Tenant), tenants));
    axes.extend(of_arguments(names, &ranked(requests)));
    axes.extend((0..PLACE_DIMENSIONS.len()).map(of_places));
    axes
}

fn of_places(number: usize) -> Axis {
    let members = |step| {
        (0..Place::COUNT).filter(|&it| Place(it).step(number) == step).map(u32::from).collect()
    };
    let value = |(step, least): (usize, &i64)| AxisValue {
        text: Some(least.to_string().into()),
        members: members(Some(step)),
        seen: Span::default(),
        package: None,
    };
    let dimension = &PLACE_DIMENSIONS[number];
    Axis {
        dimension: dimension.name.into(),
        family: Family::Time,
        kind: AxisKind::Place(number),
        facet: Facet::Place,
        values: dimension.steps.iter().enumerate().map(value).collect(),
        unknown: members(None),
    }
}

/// Within each tool; and across them, for an argument that several take or a row that names no tool.
fn of_arguments(names: &Dictionary<'_>, requests: &[(u32, u64)]) -> Vec<Axis> {
    let mut tools = BTreeMap::<Option<&Text>, Vec<(u32, u64)>>::new();
    for &(id, calls) in requests.iter().filter(|(id, _)| names.requests[*id].is_work) {
        tools.entry(names.requests[id].name()).or_default().push((id, calls));
    }
    let most_sent = |requests: &[(u32, u64)]| {
        let sent = requests.iter().flat_map(|&(id, calls)| {
            names.requests[id].arguments.iter().map(move |(name, _)| (name, calls))
        });
        ranked(sent).into_iter().take(MAX_ARGUMENTS)
    };
    let axis = |tool: Option<&Text>, name: &Text, requests: &[(u32, u64)]| {
        let type_in = |&(id, _): &(u32, u64)| {
            let found = names.requests[id].arguments.iter().find(|(sent, _)| sent == name);
            (id, found.map(|(_, kind)| kind.clone().unwrap_or_default()))
        };
        let kind = AxisKind::Argument { tool: tool.cloned(), name: name.clone() };
        Axis::new("argument", (Family::Data, kind, Facet::Request), requests.iter().map(type_in))
    };
    let mut axes = Vec::new();
    let mut takers = BTreeMap::<&Text, (u64, Vec<Option<&Text>>)>::new();
    for (&tool, requests) in &tools {
        for (name, calls) in most_sent(requests) {
            axes.extend(tool.is_some().then(|| axis(tool, name, requests)));
            axes.extend(tool.is_some().then(|| of_values(names, tool, name, requests)));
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

fn of_values(
    names: &Dictionary<'_>,
    tool: Option<&Text>,
    name: &Text,
    requests: &[(u32, u64)],
) -> Axis {
    let recorded = requests.iter().filter_map(|&(id, _)| {
        Some((id, Some(names.requests[id].values.as_ref()?.get(name)?.clone())))
    });
    let kind = AxisKind::ArgumentValue { tool: tool.cloned(), name: name.clone() };
    let unknown =
        requests.iter().map(|it| it.0).filter(|&id| names.requests[id].values.is_none()).collect();
    Axis { unknown, ..Axis::new("argument", (Family::Data, kind, Facet::Request), recorded) }
}
