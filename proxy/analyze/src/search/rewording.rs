//! A release may only reword an old error. So a new error is also tested together with those that
//! vanished, and the clearer their vanishing is, the more that joint test counts.

use super::question::Question;
use super::sides::Sided;
use super::terms::Term;
use crate::evidence::of_break;
use crate::priors::{REWORDING, VANISHED};
use crate::signature::are_alike;
use crate::summary::Signature;
use crate::traits::with_errors;

/// So that a log with a million distinct errors takes no quadratic time.
const MAX_COMPARED: usize = 40;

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
    // A reworded error would show for every caller.
    for (seen, is_inside) in Sided::new(search, &observe(&|_| true), &search.changes(terms)).all {
        calls[usize::from(is_inside)] += 1.0;
        if let Some(number) = seen.call.outcome.signature() {
            errors[number as usize][usize::from(is_inside)] += 1.0;
        }
    }
    let absent_on = |side: usize| {
        let is_absent = |number: usize| {
            let rates = [0, 1].map(|at| errors[number][at] * calls[1 - at]);
            !meant[number] && rates[side] < VANISHED * rates[1 - side]
        };
        Vec::from_iter(signatures.iter().filter(|(number, _)| is_absent(*number as usize)))
    };
    let (other_new_ones, mut vanished) = (absent_on(0), absent_on(1));
    let own_errors = || own.hits().filter_map(|hit| search.summary.names.signature(hit.outcome));
    // An error that has plainly become another is no excuse for this one.
    let has_become_another = |old: &Signature| {
        let is_alike = |new: &Signature| are_alike(&old.text, &new.text);
        !own_errors().take(1).any(is_alike)
            && other_new_ones.iter().take(MAX_COMPARED).any(|(_, new)| is_alike(new))
    };
    // An error that now comes as a success is worse than it was, whatever its words.
    vanished.retain(|(_, old)| {
        (sought.symptom.mildness == 0 || !old.is_failure) && !has_become_another(old)
    });
    vanished.first()?;
    let has_vanished = |number: u32| vanished.binary_search_by_key(&number, |it| it.0).is_ok();
    let is_plain =
        own_errors().all(|new| vanished.iter().any(|(_, old)| are_alike(&old.text, &new.text)));
    let old_rate =
        vanished.iter().map(|(number, _)| errors[*number as usize][0]).sum::<f64>() / calls[0];
    let missed = old_rate * own.side(true).filter(|seen| !seen.is_hit).count() as f64;
    let against = REWORDING[usize::from(!sought.prior.follows_work)] - missed;

    let both = observe(&|number| meant[number as usize] || has_vanished(number));
    let together = of_break(sought.prior, &Sided::new(search, &both, terms).like_calls());
    Some(if is_plain { together } else { together + against.max(0.0) })
}
