// Drives an official TypeScript client, and prints what it got as JSON.
//
//     node client.mjs '{"sdk": 1, "server": URL or [COMMAND, ...], "calls": [...]}'

const { sdk, server, calls } = JSON.parse(process.argv[2]);

const modules =
  sdk === 1
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"]
    : ["client", "client/stdio"];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const mcp = Object.assign({}, ...loaded);

const client = new mcp.Client(
  { name: "test", version: "1" },
  { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } },
);
let answer = {};
client.setRequestHandler(sdk === 1 ? mcp.ElicitRequestSchema : "elicitation/create", () => ({
  action: "accept",
  content: answer,
}));
await client.connect(
  typeof server === "string"
    ? new mcp.StreamableHTTPClientTransport(new URL(server))
    : new mcp.StdioClientTransport({ command: server[0], args: server.slice(1) }),
);

async function run(params, options) {
  if (!options.task) {
    return sdk === 1 ? client.callTool(params, undefined, options) : client.callTool(params, options);
  }
  for await (const step of client.experimental.tasks.callToolStream(params, undefined, options)) {
    if (step.type === "error") throw step.error;
    if (step.type === "result") return step.result;
  }
}

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const { task, answer: given, ...params } of calls) {
  const progress = [];
  answer = given;
  const result = await run(params, { task, onprogress: (step) => progress.push(step) });
  results.push({ ...result, progress });
}
console.log(JSON.stringify({ tools, results }));
await client.close();
