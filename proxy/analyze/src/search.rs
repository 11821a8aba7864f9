//! Finds the slices of the calls in which a trait is worse than usual.
//!
//! `scan` proposes slices by a rough measure. `regression` and `standing` put them to the one test,
//! through `sides`. `rewording` and `work` take from the evidence what may have a harmless reason, and
//! `timing` says since when each holds and whether it goes on. The causes are taken in turn,
//! each among the calls that the earlier ones leave.

mod absence;
pub(crate) mod acceptance;
pub(crate) mod axes;
pub(crate) mod cycle;
mod explanation;
mod observations;
mod question;
pub(crate) mod regression;
mod rewording;
pub(crate) mod ruled_out;
mod scan;
pub(crate) mod sides;
mod space;
mod standing;
pub(crate) mod terms;
pub(crate) mod timing;
pub(crate) mod version_inference;
mod weight;
mod windows;
mod work;

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::traits::Trait;
pub use explanation::Basis;
use explanation::Claim;
pub(crate) use explanation::Explanation;
pub(crate) use space::{Observation, Search};
use timing::CauseStatus;

/// More than anyone would act on at once.
const MAX_CAUSES: usize = 5;
const MAX_LEADS: usize = 3;

impl<'a> Search<'a> {
    /// The causes, and the leads. Of each, the one that gives the verdict comes first.
    pub(crate) fn explain(&self, mut traits: Vec<Trait<'a>>) -> [Vec<Explanation<'a>>; 2] {
        let (mut claims, mut leads) = (Vec::new(), Vec::new());
        while claims.len() < MAX_CAUSES {
            let find = |sought: &Trait<'a>| regression::find(self, sought, &claims);
            let candidates: Vec<_> = traits.par_iter().filter_map(find).collect();
            let decided = candidates.iter().filter(|found| found.is_decided());
            let Some(best) = decided.min_by_key(|found| found.rank()) else {
                leads = candidates;
                break;
            };
            claims.push(Claim::new(self, &best.backed_by(&candidates)));
            // To save time, later rounds try only the traits that had a candidate.
            traits = candidates.into_iter().map(|found| found.symptom_trait).collect();
        }
        while let Some(found) = standing::find(self, &claims).filter(|_| claims.len() < MAX_CAUSES)
        {
            if !found.is_decided() {
                leads.push(found);
                break;
            }
            claims.push(Claim::new(self, &found));
        }
        let (mut causes, ties): (Vec<_>, Vec<_>) =
            claims.into_iter().map(|claim| claim.found).partition(Explanation::is_proved);
        // Sort ongoing causes by how grave and how recent they are, and ended ones by their end.
        causes.sort_by_key(|found| {
            let has_ended = found.timing.status == CauseStatus::Ended;
            let latest = if has_ended { found.timing.last_hit } else { None };
            (found.is_standing, has_ended, found.symptom_trait.symptom.mildness, Reverse(latest))
        });
        [causes, ties.into_iter().chain(strongest_leads(leads)).collect()]
    }
}

/// What has ended needs no proof any more, and one trouble shows in several traits.
fn strongest_leads(mut leads: Vec<Explanation<'_>>) -> Vec<Explanation<'_>> {
    leads.retain(|lead| lead.timing.status != CauseStatus::Ended);
    leads.sort_by_key(|lead| (lead.is_standing, -(lead.strength * 1e3) as i64));
    let mut kept = Vec::<Explanation<'_>>::new();
    for lead in leads {
        let is_told = kept.iter().any(|told| told.tools.contains(&lead.tools[0]));
        kept.extend((!is_told && kept.len() < MAX_LEADS).then_some(lead));
    }
    kept
}
