//! The tables: each dimension's values side by side, and the few rows that show the verdict.

use std::cmp::Reverse;

use mcpblame_record::display::pluralize;

use super::Context;
use super::axes::{Axis, VERSION};
use super::count::{Counter, Selector};
use super::diagnosis::{Counts, Share, Split};
use super::history::History;
use super::story::Story;
use super::terms::{Comparison, FACETS, Filter, Term, by_facet, facets_of};
use super::text::naming::{self, name};

const SPLIT_ROWS: usize = 6;
const COMPARED_ROWS: usize = 3;
const SHOWN_ARGUMENTS: usize = 2;
const UNKNOWN: &str = " unknown";

/// A row that is still to be counted.
struct Wanted {
    label: String,
    selector: Selector,
    blamed: bool,
}

struct Tables<'a> {
    context: &'a Context<'a>,
    history: &'a History,
    counts: [Vec<Counts>; FACETS],
}

/// The splits, and the comparison.
pub(super) fn tables(context: &Context<'_>) -> (Vec<Split>, Vec<Share>) {
    let history = context.history;
    let failures = Counter { history, unit: context.unit, cause: None };
    let mut counts = by_facet(history, (0, 0));
    for (place, is_bad) in history.judged(|it| failures.is_bad(it)) {
        for (counts, number) in counts.iter_mut().zip(facets_of(history.row(place))) {
            counts[number] = (counts[number].0 + u64::from(is_bad), counts[number].1 + 1);
        }
    }
    let tables = Tables { context, history, counts };
    let axes = tables.shown_axes();
    let splits = counted(failures, axes.iter().map(|&it| tables.split(it)).collect());
    let split = |(&axis, rows): (&usize, _)| Split {
        dimension: history.axes[axis].dimension.clone(),
        rows,
    };
    let comparison = context.stories.first().map(|story| {
        let symptom = Counter { history, unit: story.unit, cause: Some(story.cause) };
        let mut rows = counted(symptom, vec![tables.comparison(story)]).concat();
        rows.retain(|it| it.rate.failed > 0 || !it.label.ends_with(UNKNOWN));
        rows
    });
    (axes.iter().zip(splits).map(split).collect(), comparison.unwrap_or_default())
}

/// All tables at once, since each pass over the rows is costly.
fn counted(counter: Counter<'_>, tables: Vec<Vec<Wanted>>) -> Vec<Vec<Share>> {
    let sizes: Vec<_> = tables.iter().map(Vec::len).collect();
    let (rows, selectors): (Vec<_>, Vec<_>) =
        tables.into_iter().flatten().map(|it| ((it.label, it.blamed), it.selector)).unzip();
    let rates = counter.rates(&selectors);
    let mut shares =
        rows.into_iter().zip(rates).map(|((label, blamed), rate)| Share { label, rate, blamed });
    sizes
        .iter()
        .map(|&size| shares.by_ref().take(size).filter(|it| it.rate.total > 0).collect())
        .collect()
}

impl Tables<'_> {
    fn count(&self, axis: &Axis, members: &[u32]) -> Counts {
        let counts = members.iter().map(|&it| self.counts[axis.facet as usize][it as usize]);
        counts.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1))
    }

    fn blamed(&self, number: usize) -> Vec<u32> {
        let is_on_it = |term: &&Term| term.axis_number() == Some(number);
        let terms = self.context.outcome.causes.iter().flat_map(|it| &it.terms);
        terms.filter(is_on_it).flat_map(|term| term.values()).copied().collect()
    }

    /// Those that are blamed, then those with the most failures, then the busiest.
    fn values(&self, number: usize) -> Vec<u32> {
        let (axis, blamed) = (&self.history.axes[number], self.blamed(number));
        let counts =
            (0..).zip(&axis.values).map(|(value, it)| (value, self.count(axis, &it.members)));
        let mut counts: Vec<_> = counts.filter(|(_, counts)| counts.1 > 0).collect();
        counts.sort_by_key(|(value, counts)| (!blamed.contains(value), Reverse(*counts)));
        counts.into_iter().map(|it| it.0).collect()
    }

    /// Those with something to compare, but of the arguments only the most telling.
    fn shown_axes(&self) -> Vec<usize> {
        let axes = &self.history.axes;
        let is_shown = |&number: &usize| self.values(number).len() > usize::from(number != VERSION);
        let (mut arguments, others): (Vec<_>, Vec<_>) =
            (0..axes.len()).filter(is_shown).partition(|&it| axes[it].is_argument());
        let spread = |axis: &Axis| {
            let counts: Vec<_> =
                axis.values.iter().map(|it| self.count(axis, &it.members)).collect();
            let (failed, total) =
                counts.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            counts.iter().map(|it| it.0.saturating_sub(it.1 * failed / total.max(1))).max()
        };
        arguments.sort_by_key(|&it| (self.blamed(it).is_empty(), Reverse(spread(&axes[it]))));
        others.into_iter().chain(arguments.into_iter().take(SHOWN_ARGUMENTS)).collect()
    }

    fn split(&self, number: usize) -> Vec<Wanted> {
        let (history, axis, blamed) =
            (self.history, &self.history.axes[number], self.blamed(number));
        let mut values = self.values(number);
        let others =
            values.split_off(if values.len() > SPLIT_ROWS + 1 { SPLIT_ROWS } else { values.len() });
        let row = |value: u32| {
            let (term, own) = ([Term::one(number, value)], &axis.values[value as usize]);
            let label = match &own.text {
                _ if axis.is_argument() => naming::label(history, &term),
                Some(text) => text.to_string(),
                None => name(axis, own),
            };
            Wanted {
                label,
                selector: Filter::new(history, &term).into(),
                blamed: blamed.contains(&value),
            }
        };
        let mut rows: Vec<_> = values.into_iter().map(row).collect();
        let plain =
            |label, filter: Filter| Wanted { label, selector: filter.into(), blamed: false };
        if !others.is_empty() {
            let label = pluralize(others.len() as u64, "other");
            rows.push(plain(
                label,
                Filter::new(history, &[Term::Values { axis: number, values: others }]),
            ));
        }
        if self.count(axis, &axis.unknown).1 > 0 {
            rows.push(plain(
                "unknown".to_owned(),
                Filter::new(history, &[]).only(axis.facet, axis.unknown.iter().copied()),
            ));
        }
        rows
    }

    fn comparison(&self, story: &Story<'_>) -> Vec<Wanted> {
        let (history, outcome) = (self.history, self.context.outcome);
        if outcome.causes.is_empty() && outcome.suspects.len() > 1 {
            let all =
                outcome.suspects.iter().map(|it| Filter::blamed(history, &it.terms)).collect();
            let rest = rest(story, Selector(Filter::new(history, &[]), all));
            return outcome
                .suspects
                .iter()
                .map(|it| self.row(&it.terms, true))
                .chain([rest])
                .collect();
        }
        self.rows_of(story)
    }

    fn row(&self, terms: &[Term], blamed: bool) -> Wanted {
        let filter = Filter::blamed(self.history, terms);
        let is_inferred = terms.iter().any(|it| matches!(it, Term::Tenure { .. }));
        let named = terms
            .iter()
            .enumerate()
            .filter(|(at, it)| *at == 0 || !it.is_window())
            .map(|it| it.1.clone());
        let label = naming::label(self.history, &named.collect::<Vec<_>>())
            + if is_inferred { " (inferred)" } else { "" };
        Wanted { label, selector: if blamed { filter.in_period() } else { filter }.into(), blamed }
    }

    /// The blamed values and their peers, under the cause's other conditions.
    fn rows_of(&self, story: &Story<'_>) -> Vec<Wanted> {
        let (history, terms) = (self.history, &story.cause.terms);
        let (first, mut rows) = (&terms[0], Vec::new());
        let of = |axis, value| [&[Term::one(axis, value)], &terms[1..]].concat();
        match first {
            Term::Values { axis, values }
                if values.len() <= COMPARED_ROWS && !history.axes[*axis].is_argument() =>
            {
                rows.extend(values.iter().map(|&it| self.row(&of(*axis, it), true)));
            }
            _ => rows.push(self.row(terms, true)),
        }
        if let Some(number) = first.axis_number() {
            let mut peers = self.values(number);
            peers.retain(|value| !first.values().contains(value));
            if rows.len() + peers.len() <= COMPARED_ROWS {
                rows.extend(peers.iter().map(|&value| self.row(&of(number, value), false)));
            }
        }
        let Comparison { inside, both } = Comparison::new(history, terms);
        let shown: Vec<_> = rows.iter().map(|it| it.selector.0.clone()).chain([inside]).collect();
        let unknown = Wanted {
            label: first.axis(history).map_or("time".into(), |it| it.dimension.replace('_', " "))
                + UNKNOWN,
            selector: Selector(
                Filter::new(history, &terms[1..]),
                vec![Filter::comparable(history, &terms[..1]), shown[0].clone()],
            ),
            blamed: false,
        };
        rows.extend([rest(story, Selector(both, shown)), unknown]);
        rows
    }
}

fn rest(story: &Story<'_>, selector: Selector) -> Wanted {
    let label = if story.cause.terms.len() > 1 {
        "elsewhere".into()
    } else {
        format!("all other {}s", story.unit.noun())
    };
    Wanted { label, selector, blamed: false }
}
