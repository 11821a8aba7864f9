//! A release may only put new words to an old error. So a new error is also weighed together with
//! those that have vanished, and that counts the more the plainer their vanishing is.

use super::question::Question;
use super::sides::Sided;
use super::terms::Term;
use crate::evidence::of_break;
use crate::priors::{REWORDING, VANISHED};
use crate::signature::are_alike;
use crate::summary::Signature;
use crate::traits::with_errors;

/// The most evidence that the slice can have. `None` if no error has vanished from it.
pub(super) fn limit(
    question: &Question<'_, '_>,
    terms: &[Term],
    own: &Sided<'_, '_>,
) -> Option<f64> {
    let Question { search, sought, claims, .. } = *question;
    let (meant, signatures) = (sought.errors.as_ref()?, &search.summary.names.signatures);
    terms.iter().find(|term| term.axis(search).is_some_and(|axis| axis.is_deployed()))?;
    let tools = own.by_tool();
    let observe = |is_hit: &dyn Fn(u32) -> bool| {
        let errors = with_errors(sought.symptom, sought.prior, search.summary, |it, _| is_hit(it));
        let mut all = search.observe_all_tools(&errors, claims);
        all.retain(|seen| tools[seen.call.tool as usize][1].hits > 0.0);
        all
    };

    let (mut calls, mut errors) = ([0.0; 2], vec![[0.0; 2]; meant.len()]);
    // New words would be there for every caller.
    for (seen, is_inside) in Sided::new(search, &observe(&|_| true), &search.changes(terms)).all {
        calls[usize::from(is_inside)] += 1.0;
        if let Some(number) = seen.call.outcome.signature() {
            errors[number as usize][usize::from(is_inside)] += 1.0;
        }
    }
    let has_vanished = |number: u32| {
        let [outside, inside] = errors[number as usize];
        // An error that now comes as a success is worse than it was, whatever its words.
        let is_no_milder = sought.symptom.mildness == 0 || !signatures[number].is_failure;
        !meant[number as usize] && is_no_milder && inside * calls[0] < VANISHED * outside * calls[1]
    };
    let vanished: Vec<_> = signatures.iter().filter(|(number, _)| has_vanished(*number)).collect();
    vanished.first()?;
    let is_in_new_words =
        |new: &Signature| vanished.iter().any(|(_, old)| are_alike(&old.text, &new.text));
    let is_plain = own
        .hits()
        .filter_map(|hit| search.summary.names.signature(hit.outcome))
        .all(is_in_new_words);
    let old_rate =
        vanished.iter().map(|(number, _)| errors[*number as usize][0]).sum::<f64>() / calls[0];
    let missed = old_rate * own.side(true).filter(|seen| !seen.is_hit).count() as f64;
    let against = REWORDING[usize::from(!sought.prior.follows_work)] - missed;

    let both = observe(&|number| meant[number as usize] || has_vanished(number));
    let together = of_break(sought.prior, &Sided::new(search, &both, terms).like_calls());
    Some(if is_plain { together } else { together + against.max(0.0) })
}
