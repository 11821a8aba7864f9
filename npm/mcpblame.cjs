#!/usr/bin/env node
// Runs the native executable, which npm has installed from the package for this platform.
"use strict";

const { spawn } = require("node:child_process");
const { isatty } = require("node:tty");

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`mcpblame: error: ${message}`);
  process.exit(2);
}

/** @returns {string} */
function executable() {
  const name = `@mcpblame/${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/mcpblame${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    return fail(`${name} is not installed. Install again without --omit=optional, or use \`cargo install mcpblame\``);
  }
}

const child = spawn(executable(), process.argv.slice(2), { stdio: "inherit" });
// A terminal has sent its Ctrl-C to the child too, and a second one would cut its shutdown short.
const hasTerminal = process.platform === "win32" || [0, 1, 2].some(isatty);
SIGNALS.forEach((signal) => process.on(signal, () => (signal === "SIGINT" && hasTerminal) || child.kill(signal)));
child.on("error", (error) => fail(`cannot start its executable: ${error.message}`));
child.on("exit", (code, signal) => {
  SIGNALS.forEach((it) => process.removeAllListeners(it));
  process.exitCode = code ?? 1;
  if (signal) process.kill(process.pid, signal);
});
