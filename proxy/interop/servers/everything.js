// Starts server-everything over HTTP. Usage: everything.js streamableHttp|sse
// By itself it listens on every interface, and cannot report a port that the system chose.
import { Server } from "node:http";
import { announce } from "./loopback.js";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  this.keepAliveTimeout = 0;
  return listen.call(this, 0, "127.0.0.1", () => announce(this.address().port));
};

await import(`@modelcontextprotocol/server-everything/dist/transports/${process.argv[2]}.js`);
