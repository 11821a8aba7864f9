//! Changes an entry by splicing its text, so that every other byte stays.
//!
//! Nothing is remembered for `unwrap`. The server's command moves into `args` as it was spelt. An
//! entry that had no `args` gets the short form, without `stdio`, which says that they are to go again.

use std::ops::Range;

use super::entry::Entry;
use super::syntax::{Member, Node, Syntax, Value};

pub(crate) struct Splice {
    span: Range<usize>,
    text: String,
}

fn insert(at: usize, text: String) -> Splice {
    Splice { span: at..at, text }
}

fn remove(span: Range<usize>) -> Splice {
    Splice { span, text: String::new() }
}

/// Of its items, or of its members with their keys.
pub(crate) fn spans_in(container: &Node) -> Vec<Range<usize>> {
    let members = container.members().iter().map(|it| it.start..it.node.span.end);
    members.chain(container.items().iter().map(|it| it.span.clone())).collect()
}

/// A JSON string is also a TOML string.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) text: &'a str,
    pub(crate) syntax: Syntax,
}

impl<'a> Source<'a> {
    pub(crate) fn spliced(self, mut splices: Vec<Splice>) -> String {
        splices.sort_by_key(|it| (it.span.start, it.span.end));
        let (mut text, mut done) = (String::new(), 0);
        for splice in splices {
            text.extend([&self.text[done..splice.span.start.max(done)], &splice.text]);
            done = done.max(splice.span.end);
        }
        text + &self.text[done..]
    }

    /// `None` if its `command` is not text, or its `args` not a list.
    pub(crate) fn wrap(
        self,
        entry: &Entry,
        wrapper: &str,
        flags: &[String],
    ) -> Option<Vec<Splice>> {
        let command = entry.node.member("command").filter(|it| it.node.text().is_some())?;
        let name = match entry.key.as_str() {
            key if key.trim().is_empty() => vec![],
            key if key.starts_with('-') => vec![format!("--server={key}")],
            key => vec!["--server".into(), key.into()],
        };
        let mut items: Vec<_> = name.iter().chain(flags).map(|it| quoted(it)).collect();
        items.push(quoted("--"));
        if entry.is_one_list {
            items.splice(..0, [quoted(wrapper), quoted("stdio")]);
            return Some(vec![self.insert_items(command.node.span.start, &items)]);
        }
        items.push(self.text[command.node.span.clone()].to_owned());
        let added = match entry.node.get("args") {
            None => self.add_arguments(entry, command, &format!("[{}]", items.join(", "))),
            Some(Node { value: Value::List(old), span }) => {
                items.insert(0, quoted("stdio"));
                match old.first().map(|first| first.span.start) {
                    None => insert(span.start + 1, items.join(", ")),
                    Some(at) => self.insert_items(at, &items),
                }
            }
            Some(_) => return None,
        };
        Some(vec![self.set_command(entry, wrapper)?, added])
    }

    /// Before the item of a list that starts at `at`.
    fn insert_items(self, at: usize, items: &[String]) -> Splice {
        let gap = format!(",{}", self.gap_before(at));
        insert(at, items.join(&gap) + &gap)
    }

    /// As the first item of a JSON list, or the first member of an object.
    pub(crate) fn insert_first(self, container: &Node, text: String) -> Splice {
        match spans_in(container).first() {
            Some(first) => self.insert_items(first.start, &[text]),
            None => insert(container.span.start + 1, text),
        }
    }

    /// It undoes `insert_first`.
    pub(crate) fn remove_from(self, container: &Node, index: usize) -> Splice {
        let spans = spans_in(container);
        let Range { start, end } = spans[index];
        match index.checked_sub(1).filter(|_| self.past_comma(end) == end) {
            Some(previous) => remove(spans[previous].end..end),
            None => remove(start..self.past_comma(end)),
        }
    }

    /// Each with its quotes.
    pub(crate) fn spelt_arguments(self, entry: &Entry) -> Vec<String> {
        entry.arguments().iter().map(|it| self.text[it.span.clone()].to_owned()).collect()
    }

    /// Those that stay keep their place and their spelling. Each of `new` has its quotes, and the last
    /// of the entry's is not removed.
    pub(crate) fn set_arguments(self, entry: &Entry, new: &[String]) -> Option<Vec<Splice>> {
        let (nodes, old) = (entry.arguments(), self.spelt_arguments(entry));
        let shorter = old.len().min(new.len());
        let start =
            old.iter().zip(new).take_while(|it| it.0 == it.1).count().min(shorter.checked_sub(1)?);
        let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|it| it.0 == it.1).count();
        let same_end = same_end.min(shorter - start - 1);
        let span = nodes[start].span.start..nodes[old.len() - same_end - 1].span.end;
        let gap = format!(",{}", self.gap_before(span.start));
        Some(vec![Splice { span, text: new[start..new.len() - same_end].join(&gap) }])
    }

    /// With its key.
    pub(crate) fn spelt_member(self, entry: &Entry, key: &str) -> Option<&'a str> {
        entry.node.member(key).map(|it| &self.text[it.start..it.node.span.end])
    }

    pub(crate) fn set_member(self, entry: &Entry, key: &str, spelt: String) -> Option<Splice> {
        // The first is the one in the text, where `Entry` has split a list in two.
        let member = entry.node.members().iter().find(|it| it.key == key)?;
        Some(Splice { span: member.start..member.node.span.end, text: spelt })
    }

    pub(crate) fn member(self, key: &str, value: &str) -> String {
        if self.syntax == Syntax::Json {
            format!("\"{key}\": {value}")
        } else {
            format!("{key} = {value}")
        }
    }

    /// The names in one of its tables, each with its value as it is spelt.
    pub(crate) fn spelt_table(self, entry: &'a Entry, key: &str) -> Vec<(&'a str, &'a str)> {
        let members = entry.node.get(key).into_iter().flat_map(Node::members);
        members.map(|member| (member.key.as_str(), &self.text[member.node.span.clone()])).collect()
    }

    /// For an entry that has none.
    pub(crate) fn give_arguments(self, entry: &Entry, list: &str) -> Option<Splice> {
        Some(self.add_arguments(entry, entry.node.member("command")?, list))
    }

    pub(crate) fn remove_arguments(self, entry: &Entry) -> Option<Splice> {
        let member = entry.node.member("args").filter(|_| !entry.is_one_list)?;
        Some(remove(self.whole_member(entry, member)))
    }

    pub(crate) fn set_command(self, entry: &Entry, command: &str) -> Option<Splice> {
        Some(Splice { span: entry.node.get("command")?.span.clone(), text: quoted(command) })
    }

    pub(crate) fn unwrap(self, entry: &Entry) -> Option<Vec<Splice>> {
        let (ours, rest) = entry.arguments().split_at(entry.wrapped_at()?);
        let (command, own) = (entry.node.member("command")?, ours.last()?);
        if entry.is_one_list {
            return Some(vec![remove(command.node.span.start..own.span.start)]);
        }
        let mut splices = vec![Splice {
            span: command.node.span.clone(),
            text: self.text[own.span.clone()].into(),
        }];
        if rest.is_empty()
            && !ours.iter().any(|node| node.text() == Some("stdio") && node.span != own.span)
        {
            splices.push(self.remove_arguments(entry)?);
        } else {
            // One at a time, so that a comment which someone has put between them stays.
            splices.extend(
                ours.iter().map(|node| remove(node.span.start..self.past_comma(node.span.end))),
            );
        }
        Some(splices)
    }

    /// `None` if the URL is spelt with escapes.
    pub(crate) fn set_origin(self, entry: &Entry, old: &str, new: &str) -> Option<Vec<Splice>> {
        let span = entry.url_node()?.span.clone();
        let start = span.start + self.text[span].find(old)?;
        Some(vec![Splice { span: start..start + old.len(), text: new.into() }])
    }

    /// A line break with the indentation, if what starts at `at` starts a line, and else a space.
    fn gap_before(self, at: usize) -> &'a str {
        let before = self.text[..at].trim_end_matches([' ', '\t']);
        before
            .strip_suffix("\r\n")
            .or(before.strip_suffix('\n'))
            .map_or(" ", |rest| &self.text[rest.len()..at])
    }

    fn line_around(self, at: usize) -> Range<usize> {
        let end = self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |it| at + it);
        self.text[..at].rfind('\n').map_or(0, |it| it + 1)..end
    }

    /// Whether each member has a line of its own, and no comma.
    fn is_by_lines(self, entry: &Entry) -> bool {
        self.syntax == Syntax::Toml && !self.text[entry.node.span.start..].starts_with('{')
    }

    fn add_arguments(self, entry: &Entry, command: &Member, list: &str) -> Splice {
        let (end, line) = (command.node.span.end, self.line_around(command.node.span.end));
        if self.is_by_lines(entry) {
            // What stands before the key is its indentation, or the dotted name of its table.
            let lead = &self.text[self.line_around(command.start).start..command.start];
            let line_break = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
            return insert(line.end, format!("{line_break}{lead}args = {list}"));
        }
        // A comment at the end of the line is about the command, and stays with it.
        let is_commented = self.text[end..line.end].contains(['/', '#']);
        let gap = if is_commented { " " } else { self.gap_before(command.start) };
        insert(end, format!(",{gap}{}", self.member("args", list)))
    }

    /// With what separates it from its neighbour.
    fn whole_member(self, entry: &Entry, member: &Member) -> Range<usize> {
        let end = member.node.span.end;
        if self.is_by_lines(entry) {
            let before = &self.text[..self.line_around(member.start).start];
            let before =
                before.strip_suffix("\r\n").or(before.strip_suffix('\n')).unwrap_or(before);
            return before.len()..end;
        }
        let previous =
            entry.node.members().iter().map(|it| it.node.span.end).rfind(|&it| it <= member.start);
        match previous.filter(|&it| self.text[it..member.start].trim() == ",") {
            Some(previous) => previous..end,
            None if self.past_comma(end) > end => member.start..self.past_comma(end),
            // It is the last, after a comment. Some clients refuse a trailing comma, so it stays, empty.
            None => member.node.span.start + 1..end - 1,
        }
    }

    /// Where the next item starts, if a comma follows.
    fn past_comma(self, at: usize) -> usize {
        let rest = self.text[at..].trim_start().strip_prefix(',').map(str::trim_start);
        rest.map_or(at, |rest| self.text.len() - rest.len())
    }
}
