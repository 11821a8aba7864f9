// The sample server on @modelcontextprotocol/server 2.x. Usage: ts2_server.js stdio|http [reject], where the last refuses older revisions
import { McpServer, acceptedContent, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { announce, listen } from "./loopback.js";
import { NAME_FORM, askClient, greeting, registerToolset, text } from "./toolset.js";

const store = new InMemoryTaskStore();
let httpHandler;

function build() {
  const tasks = new TasksExtension(store, { defaultTtlMs: null, defaultPollIntervalMs: 10 });
  const server = new McpServer({ name: "sample-ts2", version: "2.2.0" }, { extensions: [tasks] });
  const tool = registerToolset(server, ({ mcpReq }) => ({
    meta: mcpReq._meta,
    signal: mcpReq.signal,
    notify: mcpReq.notify,
  }));
  server.registerPrompt("greet", { argsSchema: z.object({ name: z.string() }) }, greeting);

  tool("ask", {}, (_, { mcpReq }) => askClient((method, params) => mcpReq.send({ method, params })));

  tool("confirm", { action: z.string() }, ({ action }, { mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "who");
    if (answer) return text(`${action} confirmed by ${answer.name}`);
    return inputRequired({ inputRequests: { who: inputRequired.elicit(NAME_FORM) } });
  });

  tool("job", { succeed: z.boolean() }, async ({ succeed }, context) => {
    const task = await tasks.create(context);
    const result = succeed ? text("job done") : { ...text("job jammed"), isError: true };
    setTimeout(() => store.handle(task.taskId).complete(result), 30);
    return task;
  });

  tool("change_tools", {}, () => {
    if (httpHandler) httpHandler.notify.toolsChanged();
    else server.sendToolListChanged();
    return text("changed");
  });
  return server;
}

if (process.argv[2] === "stdio") {
  serveStdio(build);
} else {
  const { localhostHostValidation, toNodeHandler } = await import("@modelcontextprotocol/node");
  httpHandler = createMcpHandler(build, { legacy: process.argv[3] });
  const handle = toNodeHandler(httpHandler);
  const hostIsLocal = localhostHostValidation();
  announce(await listen((request, response) => hostIsLocal(request, response) && handle(request, response)));
}
