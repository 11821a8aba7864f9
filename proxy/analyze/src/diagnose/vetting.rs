//! Turns a slice that stands out into a cause, or drops it because nothing got worse in it: an old
//! error has new words, a reply is only a little larger, or the slice is what came before a fix.

use super::axes::Kind;
use super::diagnosis::SymptomKind;
use super::explanation::{Explanation, Strength};
use super::narrow::narrow;
use super::regression::Proposal;
use super::remainder::Remainder;
use super::sample::Evidence;
use super::signs::Sign;
use super::stats::Table;
use super::symptom::{Symptom, Test};
use super::terms::{Comparison, Filter, Term};
use super::timing::Timing;
use super::typical::{are_far_apart, median};
use super::{fields, standing, tools};

/// An error with less than this of its usual rate may have been given new words.
const VANISHED: f64 = 0.25;
/// What the old and the new error must still show together, over many sessions.
const REWORDED_ODDS: f64 = 3.0;
const REWORDED_P: f64 = 0.002;
/// A few sessions may just have been clumsy ones, so there the tool must have gone from working to broken.
const WORKED: f64 = 0.25;
const BROKEN: f64 = 0.75;
const BROKEN_P: f64 = 0.01;
const MIN_FITTED_HITS: f64 = 20.0;
/// A tool is slower, or its replies are larger, if its median has moved as far as a single call must, and
/// not by chance.
const MEASURE_P: f64 = 0.001;

pub(super) fn vet(remainder: &Remainder<'_>, proposal: Proposal) -> Option<Explanation> {
    let (history, mut found) = (remainder.history, proposal.explanation);
    remainder.widen(&found.symptom, &mut found.terms[0]);
    let scoped: Vec<_> = found.terms.iter().chain(&proposal.condition).cloned().collect();
    let has_releases = history.axes.iter().any(|it| it.is_deployed() && it.values.len() > 1);
    let with_old_words =
        has_releases.then(|| with_vanished_errors(remainder, &found.symptom, &scoped)).flatten();
    let symptom = with_old_words.clone().unwrap_or_else(|| found.symptom.clone());
    found.tools = tools::hit(remainder, &found, &symptom, &scoped);
    if found.tools.is_empty()
        || (with_old_words.is_some() && !is_still_worse(remainder, &found, &symptom, &scoped))
    {
        return None;
    }
    if found.strength <= Strength::Lead {
        narrow(remainder, &mut found, proposal.condition)?;
    }
    if found.symptom.is_measure() {
        let medians = medians(remainder, &found);
        let has_moved = |sides| are_far_apart(sides, found.symptom.kind == SymptomKind::Slow);
        let tables = remainder.tables(&found.symptom, &found.terms);
        found
            .tools
            .retain(|&it| tables[it as usize].is_mostly_bad() && has_moved(medians[it as usize]));
        let table: Table = found.tools.iter().map(|&it| tables[it as usize]).sum();
        if table.ln_p()
            > (MEASURE_P / tables.iter().filter(|it| it.failed > 0.0).count() as f64).ln()
        {
            return None;
        }
    }
    if matches!(found.symptom.test, Test::Fields(_)) {
        let table = remainder.table(&found.symptom, &found.terms);
        (table.rate() >= fields::NEARLY_ALWAYS && table.rest_rate() <= fields::NEARLY_NEVER)
            .then_some(())?;
    }
    found.timing = Timing::new(remainder, &found);
    // With no beginning to go by, a field that most calls lack is one that the others have gained.
    if found.timing.onset.is_none() && matches!(found.symptom.test, Test::Fields(_)) {
        let table = remainder.table(&found.symptom, &found.terms);
        (table.failed < table.rest_passed).then_some(())?;
    }
    let is_of_fleet = found.has(history, &Kind::Release) || found.has(history, &Kind::Replica);
    found.is_standing = found.timing.onset.is_none() && (found.timing.came_first || !is_of_fleet);
    if found.is_standing {
        let table = remainder.table(&found.symptom, &found.terms);
        let is_grave =
            if found.timing.came_first { table.is_mostly_bad() } else { standing::is_grave(table) };
        if !is_grave || found.symptom.mildness() > 0 && found.timing.came_first {
            return None;
        }
    }
    tools::add_term(remainder, &mut found);
    found.hits(history).next()?;
    Some(found)
}

/// The symptom together with the errors that its tools have stopped giving, if there are any.
pub(super) fn with_vanished_errors(
    remainder: &Remainder<'_>,
    symptom: &Symptom,
    terms: &[Term],
) -> Option<Symptom> {
    let (history, Test::Errors(meant)) = (remainder.history, &symptom.test) else { return None };
    let (tables, comparison) = (remainder.tables(symptom, terms), Comparison::new(history, terms));
    // For each tool and each signature: its calls outside the slice, and inside.
    let mut calls = vec![[0.0; 2]; tables.len()];
    let mut errors = Vec::new();
    for (place, sides) in remainder.sides(comparison) {
        let (tool, [outside, inside]) = (history.tool(place) as usize, sides.map(f64::from));
        if tables[tool].failed > 0.0 {
            calls[tool] = [calls[tool][0] + outside, calls[tool][1] + inside];
            if let Sign::Error(number) = history.sign(place) {
                errors.push((number as usize, tool, outside, inside));
            }
        }
    }
    let mut missing = vec![0.0; meant.len()];
    for (number, tool, outside, inside) in errors {
        missing[number] += outside * VANISHED * calls[tool][1] / calls[tool][0].max(1.0) - inside;
    }
    // An error that now comes as a success is worse than it was, whatever its words.
    let is_shape =
        history.signs.signatures.iter().any(|(number, it)| meant[number as usize] && it.is_shape);
    let has_vanished = |number: u32| {
        !meant[number as usize]
            && missing[number as usize] > 0.0
            && (!is_shape || history.signs.signatures[number].is_shape)
    };
    let both = (0..).zip(meant).map(|(number, is_meant)| *is_meant || has_vanished(number));
    let test = Test::Errors(both.collect());
    (0..meant.len() as u32).any(has_vanished).then(|| Symptom { test, ..symptom.clone() })
}

/// On all the tools that have it, or on the worst. Any other choice of tools would be fitted to chance.
fn is_still_worse(
    remainder: &Remainder<'_>,
    found: &Explanation,
    both: &Symptom,
    terms: &[Term],
) -> bool {
    let (history, tables) = (remainder.history, remainder.tables(both, terms));
    let own = (0..).zip(remainder.tables(&found.symptom, terms));
    let all: Vec<_> = own.filter(|it| it.1.failed > 0.0).map(|it| it.0).collect();
    [(&all[..], 1), (&found.tools[..1], all.len())].into_iter().any(|(tools, choices)| {
        let rows = Filter::new(history, &terms[1..]).only_tools(history, tools);
        let table = |evidence| remainder.sample(both, &rows, evidence).table(&terms[..1]);
        let (calls, plain): (_, Table) =
            (table(Evidence::Calls), tools.iter().map(|&it| tables[it as usize]).sum());
        let has_broken = plain.rate() >= BROKEN
            && (plain.rest_rate() <= WORKED
                || 10.0 * (1.0 - plain.rate()) <= 1.0 - plain.rest_rate());
        calls.odds_ratio() >= REWORDED_ODDS
            && match found.evidence {
                _ if found.symptom.is_certain => true,
                Evidence::Sessions => {
                    table(Evidence::Sessions).ln_p() <= (REWORDED_P / choices as f64).ln()
                }
                // A window is fitted to the hits, so of course they fill it.
                Evidence::Calls if terms[0].is_window() => {
                    plain.passed == 0.0 && plain.failed >= MIN_FITTED_HITS
                }
                Evidence::Calls => has_broken && calls.ln_p() <= BROKEN_P.ln(),
            }
    })
}

/// For each tool, the median of what the symptom measures: inside the slice, and outside.
pub(super) fn medians(remainder: &Remainder<'_>, found: &Explanation) -> Vec<[f32; 2]> {
    let history = remainder.history;
    let comparison = Comparison::new(history, &found.terms).only_tools(history, &found.tools);
    let mut values = vec![[Vec::new(), Vec::new()]; history.tools.names.len()];
    for (place, is_inside, _) in remainder.compared(&found.symptom, &comparison) {
        let row = history.row(place);
        let value = if matches!(found.symptom.test, Test::Slow) {
            row.duration_ms
        } else {
            row.response_bytes
        };
        values[history.tool(place) as usize][usize::from(!is_inside)].push(value);
    }
    values.into_iter().map(|sides| sides.map(|it| median(it.into_iter()))).collect()
}
