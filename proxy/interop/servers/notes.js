// A notes server on the official SDK, for releases that break in one way or another.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";
import { listen } from "./loopback.js";
import { text } from "./toolset.js";
import { sessionHandler } from "./ts1_http.js";

// `deleting` is the name of a third tool.
function notes(version, fault, deleting) {
  const server = new McpServer({ name: "notes", version });
  server.registerTool("search_notes", { inputSchema: { query: z.string() } }, ({ query }) =>
    text(JSON.stringify({ notes: fault === "empty" ? [] : [{ id: 1, title: `On ${query}` }] })),
  );
  const hash = fault === "refuses" ? { file_hash: z.string() } : {};
  server.registerTool("edit_note", { inputSchema: { title: z.string(), ...hash } }, ({ title }) => {
    if (title.startsWith("missing")) throw new Error(`Note ${title} not found`);
    return text("Saved.");
  });
  if (deleting) server.registerTool(deleting, { inputSchema: { title: z.string() } }, () => text("Deleted."));
  return server;
}

export async function serve(version, fault, deleting) {
  if (fault === "dies") throw new Error("Cannot find module 'left-pad'");
  await notes(version, fault, deleting).connect(new StdioServerTransport());
}

export async function host(version, fault, port) {
  const handle = sessionHandler(() => notes(version, fault));
  const checked = (request, response, ...rest) =>
    request.headers["x-team"] === "blue" ? handle(request, response, ...rest) : response.writeHead(403).end();
  console.log(await listen(checked, port));
}
