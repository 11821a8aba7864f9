//! `try --bisect`: the first release that differs, or the dependency that does it.

use anyhow::ensure;
use mcpblame_harness::trial::{Outcome, Side, Trial};
use mcpblame_launch::wrap::GoodRelease;

use super::subject::Subject;
use crate::output;
use crate::render::trial::First;

pub(super) async fn first(
    trial: &mut Trial<'_>,
    subject: &mut Subject<'_>,
    [old, candidate]: [&Side; 2],
    end: &Outcome,
) -> anyhow::Result<First> {
    if old.name == candidate.name {
        return dependency(trial, subject, candidate, end).await;
    }
    let versions = subject.ask(|it| it.between(&old.name, &candidate.name))?;
    output::tell(&format!("Releases between the two: {}", versions.len()));
    let steps = versions.iter().map(|it| subject.side(it, &subject.old.other(it)));
    let steps = steps.collect::<anyhow::Result<Vec<_>>>()?;
    let found = trial.bisect(&steps, end).await?;
    let release = steps.get(found.first).unwrap_or(candidate).name.clone();
    let tools = found.outcome.as_ref().unwrap_or(end).hit_tools();
    Ok(First { release, dependency: None, tools, skipped: found.skipped })
}

/// Each step lets one more of the packages that have moved go to its present version.
async fn dependency(
    trial: &mut Trial<'_>,
    subject: &mut Subject<'_>,
    candidate: &Side,
    end: &Outcome,
) -> anyhow::Result<First> {
    let present = trial.packages_of(candidate).await?;
    let with_present = |(name, old): (String, String)| {
        let own: Vec<_> =
            present.iter().filter_map(|it| it.strip_prefix(&format!("{name}@"))).collect();
        let new = own.iter().find(|it| **it != old)?.to_string();
        Some([name, old, new])
    };
    let mut moved: Vec<_> = subject.old.holdable().into_iter().filter_map(with_present).collect();
    ensure!(
        !moved.is_empty(),
        "the logs show no dependency that has moved, so there is nothing to search"
    );
    // To hold one package may drag another back with it, so the likeliest are let go last.
    moved.sort_by_key(|[_, old, new]| old.split('.').next() != new.split('.').next());
    output::tell(&format!("Dependencies that have moved: {}", moved.len()));
    let holding = |free: usize| {
        let dependencies = moved[free..].iter().map(|[name, old, _]| (name.clone(), old.clone()));
        let release = GoodRelease {
            dependencies: dependencies.collect(),
            ..subject.old.other(&candidate.name)
        };
        let [name, _, new] = &moved[free - 1];
        subject.side(&format!("{} with {name} {new}", candidate.name), &release)
    };
    let steps = (1..moved.len()).map(holding).collect::<anyhow::Result<Vec<_>>>()?;
    let found = trial.bisect(&steps, end).await?;
    let (release, dependency) = (candidate.name.clone(), Some(moved.swap_remove(found.first)));
    Ok(First { release, dependency, tools: end.hit_tools(), skipped: found.skipped })
}
