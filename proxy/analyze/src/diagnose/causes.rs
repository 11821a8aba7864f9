//! Explanations as causes: each with its verdict and its counts.

use super::Context;
use super::count::{Counter, Selector};
use super::diagnosis::{Cause, Condition, SymptomKind};
use super::ranking::most_common;
use super::story::Story;
use super::symptom::Test;
use super::terms::{Comparison, Filter, Term};
use super::text::naming;

/// Of one explanation that names many values, such as tenants. Its label counts them all.
const MAX_VALUES: usize = 30;

/// The causes, and the suspects.
pub(super) fn count_causes(context: &Context<'_>) -> (Vec<Cause>, Vec<Cause>) {
    let (of_causes, of_suspects) = context.stories.split_at(context.outcome.causes.len());
    let stronger: Vec<_> = of_causes.iter().map(|it| it.cause.rows(context.history)).collect();
    let suspects = of_suspects.iter().flat_map(|it| spelt_out(context, it, &stronger)).collect();
    // Each is counted without the rows of those before it.
    let causes = of_causes.iter().enumerate();
    (causes.flat_map(|(at, story)| spelt_out(context, story, &stronger[..at])).collect(), suspects)
}

/// One cause for each value that the explanation blames.
fn spelt_out(context: &Context<'_>, story: &Story<'_>, stronger: &[Filter]) -> Vec<Cause> {
    let (history, found, terms) = (context.history, story.cause, &story.cause.terms);
    let firsts = match &terms[0] {
        Term::Values { axis, values } if !history.axes[*axis].is_argument() => {
            values.iter().take(MAX_VALUES).map(|&value| Term::one(*axis, value)).collect()
        }
        whole => vec![whole.clone()],
    };
    let each: Vec<_> = firsts.into_iter().map(|first| [&[first], &terms[1..]].concat()).collect();
    let Comparison { inside, both } = Comparison::new(history, terms);
    let rest = Selector(both, [stronger, &[inside]].concat());
    let own = each.iter().map(|terms| Filter::blamed(history, terms).in_period().into());
    let counter = Counter { history, unit: story.unit, cause: Some(found) };
    let rates = counter.rates(&[rest].into_iter().chain(own).collect::<Vec<_>>());

    let tools = story.tool_names(history);
    let equals = found.equals.iter().filter(|it| it.family(history) == found.family(history));
    let same_calls: Vec<_> =
        equals.map(|term| naming::conditions(history, term, false).remove(0)).collect();
    let sources = most_common(story.hits.iter().map(|it| (&it.source.version_source, it.count)));

    let cause = |(terms, &rate): (&Vec<Term>, _)| {
        let mut with: Vec<Condition> = Vec::new();
        for condition in terms
            .iter()
            .enumerate()
            .flat_map(|(at, term)| naming::conditions(history, term, at > 0))
        {
            if !with
                .iter()
                .any(|it| (&it.dimension, &it.value) == (&condition.dimension, &condition.value))
            {
                with.push(condition);
            }
        }
        let Condition { dimension, value, .. } = with.remove(0);
        Cause {
            verdict: story.verdict,
            symptom: story.kind(),
            dimension,
            value,
            with,
            tools: tools.clone(),
            error: story
                .error
                .filter(|_| story.kind() == SymptomKind::Error)
                .map(|it| it.0.text.clone()),
            fields: match &found.symptom.test {
                Test::Fields(suspect) => suspect.changes.iter().map(|it| it.0.clone()).collect(),
                _ => Vec::new(),
            },
            dependencies: story.moved.as_ref().map_or(Vec::new(), |it| it.changes.clone()),
            onset: found.timing.onset,
            session_id: story.last_session.cloned(),
            ongoing: found.timing.is_ongoing,
            example: story.example(history).cloned(),
            last_good: found.timing.last_good,
            last_hit: found.timing.last_hit,
            is_standing: found.is_standing,
            unit: story.unit,
            rate,
            rest_failed: rates[0].failed,
            rest_total: rates[0].total,
            rest_interval: rates[0].interval,
            // Three figures, and none so small that it reads as zero.
            p_value: found
                .ln_p
                .and_then(|it| format!("{:.2e}", it.exp().clamp(1e-300, 1.0)).parse().ok()),
            inferred: found.is_inferred(),
            basis: found.basis,
            version_source: sources.and_then(|it| it.0.clone()),
            same_calls: same_calls.clone(),
            label: naming::label(history, terms),
        }
    };
    each.iter().zip(&rates[1..]).map(cause).collect()
}
