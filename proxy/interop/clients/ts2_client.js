// Runs a plan with @modelcontextprotocol/client 2.x.
import { Client, SSEClientTransport as Sse, StreamableHTTPClientTransport as Http } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport as Stdio } from "@modelcontextprotocol/client/stdio";
import { ANSWERS, CAPABILITIES, commonSteps, openTransport, runPlan } from "./scenario.js";

async function runTask(tasks, { name, arguments: values }) {
  const { task } = await tasks.callTool({ name, arguments: values });
  const { result } = await tasks.waitFor(task.taskId);
  // A second look at a finished task must not be counted as a second call.
  await tasks.get(task.taskId);
  return result;
}

async function listenDuring(client, { name }) {
  const heard = Promise.withResolvers();
  client.setNotificationHandler("notifications/tools/list_changed", heard.resolve);
  const subscription = await client.listen({ toolsListChanged: true });
  await client.callTool({ name, arguments: {} });
  await heard.promise;
  await subscription.close();
  return { heard: "tools changed" };
}

await runPlan(async ({ target, interactive, steps }, mode) => {
  const tasks = new TasksClientExtension();
  const client = new Client(
    { name: "interop-ts2", version: "0.1.0" },
    {
      capabilities: interactive ? CAPABILITIES : {},
      versionNegotiation: { mode },
      extensions: steps.some(({ op }) => op === "task") ? [tasks] : [],
    },
  );
  if (interactive) {
    client.setRequestHandler("elicitation/create", ANSWERS.elicitation);
    client.setRequestHandler("sampling/createMessage", ANSWERS.sampling);
    client.setRequestHandler("roots/list", ANSWERS.roots);
  }
  await client.connect(openTransport(target, { Stdio, Http, Sse }));

  return {
    client,
    protocolVersion: client.getNegotiatedProtocolVersion(),
    steps: {
      ...commonSteps(
        client,
        (params, options) => client.callTool(params, options),
        (handler) => client.setNotificationHandler("notifications/progress", handler),
      ),
      task: (step) => runTask(tasks, step),
      listen: (step) => listenDuring(client, step),
    },
  };
});
