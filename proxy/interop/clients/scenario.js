// What both TypeScript clients share. A client reads a plan from stdin, opens its connections one
// after the other, and prints what each step returned. harness/clients.py describes the plan.
import { json } from "node:stream/consumers";

export const CAPABILITIES = { elicitation: {}, sampling: {}, roots: {} };

export const ANSWERS = {
  elicitation: () => ({ action: "accept", content: { name: "operator" } }),
  sampling: () => ({ role: "assistant", model: "none", content: { type: "text", text: "word" } }),
  roots: () => ({ roots: [{ uri: "file:///project" }] }),
};

export function openTransport({ transport, command, args, url, headers }, { Stdio, Http, Sse }) {
  if (transport === "stdio") return new Stdio({ command, args });
  return new (transport === "http" ? Http : Sse)(new URL(url), { requestInit: { headers } });
}

/**
 * The steps that both SDKs run alike. `callTool(params, options)` hides their different signatures.
 *
 * Progress comes through a notification handler: the SDKs' own `onprogress` loses a notification
 * that arrives in the same read as the result.
 */
export function commonSteps(client, callTool, onProgress) {
  let listener;
  onProgress(({ params }) => listener(params.progress));
  const withToken = ({ name, arguments: values }) => ({ name, arguments: values, _meta: { progressToken: "p" } });

  return {
    list: () => client.listTools(),
    call: ({ name, arguments: values }) => callTool({ name, arguments: values }),
    impatient: ({ name, arguments: values }) => callTool({ name, arguments: values }, { timeout: 1500 }),
    prompt: ({ name, arguments: values }) => client.getPrompt({ name, arguments: values }),
    read: ({ uri }) => client.readResource({ uri }),

    async progress(step) {
      const progress = [];
      listener = (value) => progress.push(value);
      return { ...(await callTool(withToken(step))), progress };
    },

    async cancel(step) {
      const controller = new AbortController();
      listener = () => controller.abort("no longer needed");
      try {
        return await callTool(withToken(step), { signal: controller.signal });
      } catch (error) {
        if (!controller.signal.aborted) throw error;
        return { cancelled: true };
      }
    },
  };
}

async function attempt(run) {
  try {
    return await run();
  } catch (error) {
    if (typeof error.code !== "number") throw error;
    return { error: { code: error.code, message: error.message } };
  }
}

/** `connect(connection, mode)` gives `{ client, steps, protocolVersion }`. */
export async function runPlan(connect) {
  const { mode, connections } = await json(process.stdin);
  const output = [];
  for (const connection of connections) {
    const { client, steps, protocolVersion } = await connect(connection, mode);
    const results = [];
    for (const step of connection.steps) results.push(await attempt(() => steps[step.op](step)));
    output.push({ protocol_version: protocolVersion, results });
    await client.close();
  }
  // Exit at once: the SDKs leave reconnection timers behind.
  process.stdout.write(JSON.stringify(output), () => process.exit(0));
}
