// Runs a plan with @modelcontextprotocol/sdk 1.x.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport as Sse } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as Stdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";
import { ANSWERS, CAPABILITIES, commonSteps, openTransport, runPlan } from "./scenario.js";

async function runTask(client, { name, arguments: values }) {
  const { tasks } = client.experimental;
  const request = { method: "tools/call", params: { name, arguments: values, task: {} } };
  const { taskId } = (await client.request(request, types.CreateTaskResultSchema)).task;
  while ((await tasks.getTask(taskId)).status === "working") {
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  // `_meta` holds the task's random id.
  const { content, isError } = await tasks.getTaskResult(taskId, types.CallToolResultSchema);
  return { content, isError };
}

await runPlan(async ({ target, interactive }) => {
  const capabilities = interactive ? CAPABILITIES : {};
  const client = new Client({ name: "interop-ts1", version: "0.1.0" }, { capabilities });
  if (interactive) {
    client.setRequestHandler(types.ElicitRequestSchema, ANSWERS.elicitation);
    client.setRequestHandler(types.CreateMessageRequestSchema, ANSWERS.sampling);
    client.setRequestHandler(types.ListRootsRequestSchema, ANSWERS.roots);
  }

  // This SDK tells only its transport which version was agreed.
  let protocolVersion;
  const transport = openTransport(target, { Stdio, Http, Sse });
  const setVersion = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version) => {
    protocolVersion = version;
    setVersion?.(version);
  };
  await client.connect(transport);

  const steps = commonSteps(
    client,
    (params, options) => client.callTool(params, undefined, options),
    (handler) => client.setNotificationHandler(types.ProgressNotificationSchema, handler),
  );
  return { client, protocolVersion, steps: { ...steps, task: (step) => runTask(client, step) } };
});
