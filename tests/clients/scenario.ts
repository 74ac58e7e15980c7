// The scenario, with the official TypeScript SDK. `run` sets up its project, and says what the arguments are.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [program, revision, url] = process.argv.slice(2);
const events = new EventEmitter();
const client = new Client(
  { name: "scenario", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: revision === "2025-11-25" ? "legacy" : { pin: revision } },
    listChanged: { tools: { onChanged: () => events.emit("changed") } },
  },
);
client.setRequestHandler("elicitation/create", ({ params }) => {
  const decision = params.message.startsWith("files wants to delete old.txt") ? "allow_once" : "deny";
  return { action: "accept", content: { decision } };
});
const headers = { Authorization: `Bearer ${process.env.PORTCULLIS_TOKEN}` };
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
    : new StdioClientTransport({ command: program, args: ["serve"] }),
);
assert.equal(client.getNegotiatedProtocolVersion(), revision);

const toolNames = async () => (await client.listTools()).tools.map((tool) => tool.name);

async function call(name: string, args: Record<string, string>, signal?: AbortSignal) {
  const { content, isError } = await client.callTool({ name, arguments: args }, { signal });
  return `${isError ? "error" : "ok"}: ${content.map((block) => (block.type === "text" ? block.text : "")).join("")}`;
}

// List, call and refusal.
assert((await toolNames()).includes("files_move"));
assert.match(await call("files_read", { path: "hello.txt" }), /^ok: .*Hello/);
const refusal = await call("files_read", { path: "secrets/key" });
assert.match(refusal, /^error: Blocked:/);
assert.doesNotMatch(refusal, /SECRET/);

// A question, answered each way.
assert.match(await call("files_delete", { path: "hello.txt" }), /^error: Blocked:.*declined/);
assert.match(await call("files_delete", { path: "old.txt" }), /^ok/);
assert.deepEqual([existsSync("hello.txt"), existsSync("old.txt")], [true, false]);

// Cancelling a request to a server that never replies makes the host hang up on it.
const silent = createServer().listen(0, "127.0.0.1");
await once(silent, "listening");
const address = `127.0.0.1:${(silent.address() as AddressInfo).port}`;
execFileSync(program, ["permissions", "allow", `net(${address})`]);
const cancel = new AbortController();
const cancelled = assert.rejects(call("fetch_get", { url: `http://${address}/` }, cancel.signal));
const [connection] = await once(silent, "connection");
await once(connection, "data");
cancel.abort();
await Promise.all([cancelled, once(connection, "close")]);
silent.close();

// A change to the list, from another process.
const changed = once(events, "changed");
execFileSync(program, ["permissions", "deny", "files_move"]);
await changed;
assert(!(await toolNames()).includes("files_move"));
await client.close();
