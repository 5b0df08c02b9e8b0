// An agent on OpenAI's Node SDK, which knows nothing of nofluke.
import { readFileSync } from "node:fs";
import OpenAI from "openai";

const client = new OpenAI();
const lookup = ({ order }) => `${order} left the depot`;

async function chat(messages, stream) {
  const request = { model: "gpt-4o", messages };
  const { completions } = client.chat;
  const reply = await (stream ? completions.stream(request).finalChatCompletion() : completions.create(request));
  const { content, tool_calls } = reply.choices[0].message;
  if (!tool_calls?.length) return content;
  const [call] = tool_calls;
  const result = { role: "tool", tool_call_id: call.id, content: lookup(JSON.parse(call.function.arguments)) };
  return chat([...messages, { role: "assistant", tool_calls }, result], stream);
}

async function responses(input, stream) {
  let reply = await client.responses.create({ model: "gpt-4o", input, stream });
  if (stream) for await (const event of reply) reply = event.response ?? reply;
  const [item] = reply.output;
  if (item.type === "message") return item.content[0].text;
  const output = lookup(JSON.parse(item.arguments));
  return responses([...input, item, { type: "function_call_output", call_id: item.call_id, output }], stream);
}

const { way, order } = JSON.parse(readFileSync(0, "utf8"));
const answer = way.startsWith("chat") ? chat : responses;
console.log(await answer([{ role: "user", content: `Where is order ${order}?` }], way.endsWith("stream")));
