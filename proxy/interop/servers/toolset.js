// The part of the sample tool set that both TypeScript SDKs register in the same way.
// py_server.py has the same tools.
import { z } from "zod";

export const text = (value) => ({ content: [{ type: "text", text: value }] });

export const NAME_FORM = {
  message: "Which name?",
  requestedSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
};

// Outside any one server object, because a stateless handler builds a new one for each request.
const cancellations = new Map();
function cancellation(key) {
  if (!cancellations.has(key)) cancellations.set(key, Promise.withResolvers());
  return cancellations.get(key);
}

/** `adapt` turns an SDK's handler context into `{ meta, signal, notify }`. */
export function registerToolset(server, adapt) {
  const tool = (name, shape, handler) =>
    server.registerTool(name, { inputSchema: z.object(shape) }, handler);

  const report = (context, progress, total) => {
    const { meta, notify } = adapt(context);
    const params = { progressToken: meta.progressToken, progress, total };
    return notify({ method: "notifications/progress", params });
  };

  tool("echo", { message: z.string() }, ({ message }) => text(`Echo: ${message}`));

  tool("explode", { reason: z.string() }, ({ reason }) => {
    throw new Error(`the shelf collapsed under ${reason}`);
  });

  tool("count", { steps: z.number().int() }, async ({ steps }, context) => {
    for (let step = 1; step <= steps; step++) await report(context, step, steps);
    return text("counted");
  });

  // Its progress tells the client that the call is running, and can now be cancelled.
  tool("hang", { key: z.string() }, async ({ key }, context) => {
    adapt(context).signal.addEventListener("abort", () => cancellation(key).resolve());
    await report(context, 1, 2);
    await cancellation(key).promise;
    return text("too late");
  });

  tool("await_cancel", { key: z.string() }, async ({ key }) => {
    await cancellation(key).promise;
    return text("saw the cancel");
  });

  server.registerResource("welcome", "note://welcome", { mimeType: "text/plain" }, (uri) => ({
    contents: [{ uri: uri.href, text: "Welcome" }],
  }));

  return tool;
}

export const greeting = ({ name }) => ({
  messages: [{ role: "user", content: { type: "text", text: `Greet ${name}` } }],
});

/** Sends the client each kind of request that a server can make before 2026-07-28. */
export async function askClient(send) {
  const form = await send("elicitation/create", NAME_FORM);
  const sample = await send("sampling/createMessage", {
    messages: [{ role: "user", content: { type: "text", text: "Say a word" } }],
    maxTokens: 5,
  });
  const { roots } = await send("roots/list", {});
  return text([form.content.name, sample.content.text, roots[0].uri].join(" "));
}
