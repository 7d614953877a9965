// An agent in another language, with no conftest. OpenAI's SDK finds the gateway by itself.
//
// npm ci && pip install "pytest-taubench[mcp]"
// pytest --taubench-category=retail --taubench-agent-command="node agent.mjs" \
//     --taubench-model=MODEL --taubench-user-model=SIMULATOR --taubench-judge-model=JUDGE
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import OpenAI from "openai";

const { TAUBENCH_MCP_URL, TAUBENCH_MODEL, TAUBENCH_POLICY } = process.env;
const CUSTOMER_TOOLS = ["start_conversation", "send_message_to_user", "end_conversation"];
const LAST_WORDS = /###(STOP|TRANSFER|OUT-OF-SCOPE)###/;

const openai = new OpenAI();
const mcp = new Client({ name: "support", version: "1" });
await mcp.connect(new StreamableHTTPClientTransport(new URL(TAUBENCH_MCP_URL)));

async function call(name, input = {}) {
  // The customer is a model too, and may take longer than this client's usual minute.
  const result = await mcp.callTool({ name, arguments: input }, { timeout: 600_000 });
  return result.content[0].text;
}

const tools = (await mcp.listTools()).tools
  .filter(({ name }) => !CUSTOMER_TOOLS.includes(name))
  .map(({ name, description, inputSchema }) => ({
    type: "function",
    function: { name, description, parameters: inputSchema },
  }));
const messages = [{ role: "system", content: TAUBENCH_POLICY }];

async function reply(text) {
  messages.push({ role: "user", content: text });
  for (;;) {
    const completion = await openai.chat.completions.create({ model: TAUBENCH_MODEL, messages, tools });
    const { message } = completion.choices[0];
    messages.push(message);
    if (!message.tool_calls?.length) return message.content ?? "";
    for (const { id, function: wanted } of message.tool_calls) {
      const content = await call(wanted.name, JSON.parse(wanted.arguments || "{}"));
      messages.push({ role: "tool", tool_call_id: id, content });
    }
  }
}

let text = await call("start_conversation");
while (!LAST_WORDS.test(text)) {
  console.log(`customer: ${text}`);
  text = await call("send_message_to_user", { message: await reply(text) });
}
await mcp.close();
