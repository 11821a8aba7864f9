//! A message in the form that each service takes. Whatever a server wrote stays text in it.

use serde_json::{Value, json};

/// Discord takes 2,000 UTF-16 units with the link, and the others take more.
pub const CHAT_UNITS: usize = 1700;
const MAX_LINK_BYTES: usize = 270;
/// Some services take these as they stand, even in a block of code.
const MENTIONS: [&str; 4] = ["everyone", "here", "channel", "all"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Json,
    Slack,
    Discord,
    GoogleChat,
    Teams,
    Alertmanager,
}

impl Service {
    pub fn is_chat(self) -> bool {
        !matches!(self, Self::Json | Self::Alertmanager)
    }
}

/// Of `details`, a chat gets only the `link`, and Alertmanager only the `alerts`.
pub(super) fn body(service: Service, text: &str, details: &Value) -> Value {
    let link = details["link"].as_str().filter(|link| link.len() <= MAX_LINK_BYTES);
    let linked = |form: fn(&str) -> String| link.map_or(String::new(), form);
    let short = for_chat(text);
    // Nothing in a block of code is markup, and with no backtick nothing ends the block.
    let fenced = format!("```\n{}\n```", short.replace('`', "'"));
    match service {
        Service::Json => {
            let mut body = details.clone();
            body["text"] = text.into();
            body
        }
        Service::Alertmanager => details["alerts"].as_array().cloned().unwrap_or_default().into(),
        Service::Slack => {
            let text = for_slack(&fenced)
                + &linked(|link| format!("\n<{}|Open the page>", for_slack(link)));
            json!({"text": text, "unfurl_links": false, "unfurl_media": false})
        }
        Service::Discord => {
            let content = fenced + &linked(|link| format!("\n<{link}>"));
            json!({"content": content, "allowed_mentions": {"parse": []}})
        }
        // It has no escape for the bracket that begins `<users/all>`.
        Service::GoogleChat => {
            let text = fenced.replace('<', "‹").replace('>', "›");
            json!({"text": text + &linked(|link| format!("\n<{link}|Open the page>"))})
        }
        // A TextRun, unlike a TextBlock, is never read as Markdown.
        Service::Teams => {
            let line = |it: &str| json!({"type": "RichTextBlock", "spacing": "None", "inlines": [{"type": "TextRun", "text": it}]});
            let lines: Vec<_> = short.lines().filter(|it| !it.is_empty()).map(line).collect();
            let open =
                |url| json!({"type": "Action.OpenUrl", "title": "Open the page", "url": url});
            let actions = Vec::from_iter(link.map(open));
            let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": lines, "actions": actions});
            json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
        }
    }
}

/// Any other `@` stays as it is, since it may be in a command that is to be pasted.
fn for_chat(text: &str) -> String {
    let defuse =
        |text: String, name| text.replace(&format!("@{name}"), &format!("@\u{200b}{name}"));
    let text = MENTIONS.into_iter().fold(text.to_owned(), defuse);
    let mut units = 0;
    let fits = |it: &char| {
        units += it.len_utf16();
        units <= CHAT_UNITS
    };
    let start: String = text.chars().take_while(fits).collect();
    if start.len() < text.len() { start + "…" } else { start }
}

/// Slack, and those that imitate it, take `<…>` for a link or a mention.
fn for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_text_ends_no_block_mentions_nobody_and_fits() {
        let hostile =
            "```\n<!channel> <users/all> @everyone [a](http://b) ".to_owned() + &"😀".repeat(3000);
        for (service, key) in
            [(Service::Slack, "text"), (Service::Discord, "content"), (Service::GoogleChat, "text")]
        {
            let text = body(service, &hostile, &Value::Null)[key].as_str().unwrap().to_owned();
            assert!(text.matches('`').count() == 6 && !text.contains("@everyone"));
            assert!(service == Service::Discord || !text.contains('<'));
            assert!(text.encode_utf16().count() <= 2000);
        }
        let card = body(Service::Teams, &hostile, &Value::Null);
        assert_eq!(
            card["attachments"][0]["content"]["body"][0]["inlines"][0],
            json!({"type": "TextRun", "text": "```"})
        );
    }
}
