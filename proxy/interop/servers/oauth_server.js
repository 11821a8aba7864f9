// An MCP server that demands a bearer token, and is its own authorization server.
// It offers only the client credentials grant, which needs no browser.
import { text as readBody } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { z } from "zod";
import { announce, listen, pathOf } from "./loopback.js";
import { text } from "./toolset.js";
import { sessionHandler } from "./ts1_http.js";

const TOKEN = "MARKtoken7c1e55d0a9b34f68";
const CREDENTIALS = `Basic ${btoa("interop:MARKclientsecret")}`;

const handleMcp = sessionHandler(() => {
  const server = new McpServer({ name: "guarded", version: "5.0.1" });
  server.registerTool("echo", { inputSchema: { message: z.string() } }, ({ message }) => text(`Echo: ${message}`));
  // Careless servers quote the credential when they refuse it.
  server.registerTool("refuse", { inputSchema: {} }, (_, { requestInfo }) => {
    throw new Error(`no access with Authorization: ${requestInfo.headers.authorization}`);
  });
  return server;
});

async function handle(request, response) {
  const origin = `http://127.0.0.1:${request.socket.localPort}`;
  const path = pathOf(request);
  const json = (status, body, headers) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

  if (path.startsWith("/.well-known/oauth-protected-resource")) {
    return json(200, { resource: `${origin}/mcp`, authorization_servers: [origin] });
  }
  if (path === "/.well-known/oauth-authorization-server") {
    return json(200, {
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      response_types_supported: ["code"],
      grant_types_supported: ["client_credentials"],
      token_endpoint_auth_methods_supported: ["client_secret_basic"],
    });
  }
  if (path === "/token") {
    const grant = new URLSearchParams(await readBody(request)).get("grant_type");
    return grant === "client_credentials" && request.headers.authorization === CREDENTIALS
      ? json(200, { access_token: TOKEN, token_type: "Bearer", expires_in: 3600 })
      : json(401, { error: "invalid_client" });
  }
  if (request.headers.authorization !== `Bearer ${TOKEN}`) {
    const challenge = `Bearer resource_metadata="${origin}/.well-known/oauth-protected-resource/mcp"`;
    return json(401, { error: "invalid_token" }, { "www-authenticate": challenge });
  }
  return handleMcp(request, response);
}

announce(await listen(handle));
