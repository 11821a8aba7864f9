// Streamable HTTP with sessions (/mcp) and HTTP+SSE (/sse), on @modelcontextprotocol/sdk 1.x.
import { randomUUID } from "node:crypto";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { pathOf, queryOf } from "./loopback.js";

/** Keeps every event in order, so that a broken stream can be resumed. */
class EventLog {
  events = [];

  async storeEvent(stream, message) {
    return String(this.events.push({ stream, message }));
  }

  async replayEventsAfter(lastId, { send }) {
    const { stream } = this.events[Number(lastId) - 1];
    for (let index = Number(lastId); index < this.events.length; index++) {
      const event = this.events[index];
      if (event.stream === stream) await send(String(index + 1), event.message);
    }
    return stream;
  }
}

export function sessionHandler(build, { resumable = false } = {}) {
  const sessions = new Map();

  async function openStreamable() {
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
      ...(resumable && { eventStore: new EventLog(), retryInterval: 10 }),
    });
    await build().connect(transport);
    return transport;
  }

  return async (request, response) => {
    const path = pathOf(request);
    if (path === "/sse" && request.method === "GET") {
      const transport = new SSEServerTransport("/messages", response);
      sessions.set(transport.sessionId, transport);
      return build().connect(transport);
    }
    if (path === "/messages") {
      return sessions.get(queryOf(request).get("sessionId")).handlePostMessage(request, response);
    }
    const id = request.headers["mcp-session-id"];
    const transport = path === "/mcp" && (id ? sessions.get(id) : await openStreamable());
    return transport ? transport.handleRequest(request, response) : response.writeHead(404).end();
  };
}
