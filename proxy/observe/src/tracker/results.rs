//! Puts a result's outline on its call, and writes each new shape once.

use mcpblame_record::{Event, Flag, Flags, Outcome, Record};

use super::{Call, CallTracker};
use crate::Masked;
use crate::reply::Reply;
use crate::result::ToolResult;

/// A tool whose results never look the same would fill the log with shapes.
const MAX_SHAPES_OF_A_TOOL: usize = 256;
/// Every name is looked for in the request, so with a larger one than this no name is kept.
const MAX_REQUEST_BYTES: usize = 64 << 10;

impl CallTracker {
    /// Sets `result_items`, `result_shape` and `ignored_arguments`, and adds to the flags.
    pub(super) fn outline_result(
        &mut self,
        call: &Call,
        reply: &Reply<'_>,
        flags: &mut Flags,
        record: &mut Record,
    ) {
        if !call.is_tool_call(*flags)
            || reply.outcome != Outcome::Ok
            || reply.content.or(reply.structured_content).is_none()
        {
            return;
        }
        if reply.flags.has(Flag::Oversize) || !self.shapes.may_read(reply.size, self.now.steady) {
            return flags.add(Flag::PartialOutline);
        }
        let work = &call.request.work;
        let arguments = work.raw.as_ref().map(|_| work.arguments().map_or(&[][..], |it| it.raw()));
        let result = ToolResult {
            content: reply.content,
            structured: reply.structured_content,
            request: arguments
                .filter(|raw| self.config.keep_text && raw.len() <= MAX_REQUEST_BYTES),
            secrets: &self.config.secrets,
            tools: &self.tool_words,
            list_key: &self.lists.key,
        };
        let outline = result.outline();
        record.result_items = Some(outline.items as i64);
        record.result_shape = self.shapes.hashes.get(&outline.key).cloned();
        if record.result_shape.is_none() {
            let count = self.shapes.counts.get_or_insert_mut(record.tool.clone(), || 0);
            *count += 1;
            if *count <= MAX_SHAPES_OF_A_TOOL {
                let (hash, paths) = result.shape();
                self.shapes.hashes.put(outline.key, hash.clone());
                record.result_shape = Some(hash);
                let shape = self.out.new_record(Event::Shape, call.request.started);
                self.out.write(Masked::new(Record {
                    result_shape: record.result_shape.clone(),
                    paths: Some(paths),
                    ..shape
                }));
            }
        }
        let list = outline.list.filter(|_| !flags.has(Flag::SuspectedError));
        record.ignored_arguments = list.and_then(|list| self.lists.ignored_arguments(call, list));
        flags.add_if(Flag::EmptyResult, outline.items == 0);
        flags.add_if(Flag::PartialOutline, outline.is_partial || record.result_shape.is_none());
    }
}
