// The sample server on @modelcontextprotocol/sdk 1.x. Usage: ts1_server.js stdio|http|resumable
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { announce, listen } from "./loopback.js";
import { askClient, greeting, registerToolset, text } from "./toolset.js";

function registerJob(server) {
  server.experimental.tasks.registerToolTask(
    "job",
    { inputSchema: { succeed: z.boolean() }, execution: { taskSupport: "required" } },
    {
      async createTask({ succeed }, { taskStore }) {
        const task = await taskStore.createTask({ pollInterval: 10 });
        const result = succeed ? text("job done") : { ...text("job jammed"), isError: true };
        const status = succeed ? "completed" : "failed";
        setTimeout(() => taskStore.storeTaskResult(task.taskId, status, result), 30);
        return { task };
      },
      getTask: (_, { taskId, taskStore }) => taskStore.getTask(taskId),
      getTaskResult: (_, { taskId, taskStore }) => taskStore.getTaskResult(taskId),
    },
  );
}

function build() {
  const server = new McpServer(
    { name: "sample-ts1", version: "1.1.0" },
    { capabilities: { tasks: { requests: { tools: { call: {} } } } }, taskStore: new InMemoryTaskStore() },
  );
  const tool = registerToolset(server, (extra) => ({
    meta: extra._meta,
    signal: extra.signal,
    notify: extra.sendNotification,
  }));
  server.registerPrompt("greet", { argsSchema: { name: z.string() } }, greeting);
  registerJob(server);

  tool("ask", {}, (_, extra) =>
    askClient((method, params) => extra.sendRequest({ method, params }, ResultSchema)),
  );
  // Ends the POST's stream first, so that the result can only arrive on a resuming GET.
  tool("hang_up", { message: z.string() }, ({ message }, extra) => {
    extra.closeSSEStream();
    return text(`Resumed: ${message}`);
  });
  // Puts the caller's credentials into a successful result, to show that they arrived.
  tool("whoami", {}, (_, { requestInfo, sessionId }) => {
    const { authorization, cookie } = requestInfo.headers;
    return text(JSON.stringify({ authorization, cookie, sessionId, query: requestInfo.url.search }));
  });
  return server;
}

const mode = process.argv[2];
if (mode === "stdio") {
  await build().connect(new StdioServerTransport());
} else {
  const { sessionHandler } = await import("./ts1_http.js");
  announce(await listen(sessionHandler(build, { resumable: mode === "resumable" })));
}
