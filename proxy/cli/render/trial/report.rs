//! A trial as Markdown for the server's issue tracker. It has none of the user's values unless asked.

use mcpblame_harness::trial::{Example, Finding};
use mcpblame_launch::wrap::Verdict;
use mcpblame_observe::mask::{self, Known};
use mcpblame_record::json::Json;
use serde_json::json;

use super::{Answer, LAPSED, bisection, diff, headline, sentence};
use crate::render::fenced::{block, code, without_paths};
use crate::render::markdown_text;

const MAX_TEXT_BYTES: usize = 2048;

/// As the logs would keep it.
fn masked(text: &str, finding: &Finding) -> String {
    let arguments = finding.example.as_ref().map(|it| &it.arguments);
    let request = json!({"params": {"name": finding.tool, "arguments": arguments}}).to_string();
    let known = Known { requests: vec![request.as_bytes()], ..Known::default() };
    mask::head(text, MAX_TEXT_BYTES, &known)
        .lines()
        .map(without_paths)
        .collect::<Vec<_>>()
        .join("\n")
}

fn evidence(finding: &Finding, example: &Example, has_values: bool) -> Vec<String> {
    let members = example.arguments.as_object().into_iter().flatten();
    let types = members.map(|(name, it)| {
        format!("{name}: {}", Json::whole(it.to_string().as_bytes()).type_name())
    });
    let arguments = match has_values {
        true => example.arguments.to_string(),
        false => format!("({})", types.collect::<Vec<_>>().join(", ")),
    };
    let call = finding.tool.as_ref().map(|tool| {
        format!("The smallest call that shows it: {}", code(&format!("{tool} {arguments}")))
    });
    let is_an_error = finding.verdict == Verdict::Worse && finding.rule != "now-empty";
    let said = match has_values {
        true => diff(example).join("\n"),
        false if is_an_error => masked(&example.new.join("\n"), finding),
        false => String::new(),
    };
    call.into_iter().chain((!said.is_empty()).then(|| block(&said))).collect()
}

/// `command` is fit to be published.
pub(crate) fn markdown(
    answer: &Answer<'_>,
    [package, command]: &[String; 2],
    has_values: bool,
) -> String {
    let outcome = answer.outcome;
    let (system, machine) = (std::env::consts::OS, std::env::consts::ARCH);
    let mut parts = vec![
        format!("## {}: {}", code(package), markdown_text(headline(answer).trim_end_matches('.'))),
        format!(
            "The same calls were made of both releases, on {system} on {machine}. My command is {}.",
            code(command)
        ),
    ];
    parts.extend(answer.first.map(|it| markdown_text(&bisection(it))));
    for finding in outcome
        .findings
        .iter()
        .filter(|finding| finding.verdict > Verdict::Same && finding.rule != LAPSED)
    {
        // A field's name may be the user's data. What comes from a schema is public.
        let told = match finding.is_replayed && !has_values {
            true => {
                sentence(&Finding { message: masked(&finding.message, finding), ..finding.clone() })
            }
            false => sentence(finding),
        };
        parts.push(format!("### {}", finding.tool.as_deref().map_or("The server".into(), code)));
        parts.push(markdown_text(&told));
        parts.extend(finding.example.iter().flat_map(|it| evidence(finding, it, has_values)));
    }
    parts.push(format!(
        "Found with `mcpblame try`.{}",
        if has_values { "" } else { " The values are left out." }
    ));
    parts.join("\n\n") + "\n"
}
