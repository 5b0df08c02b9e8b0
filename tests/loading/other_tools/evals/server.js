// A simulated chat API on loopback. It refuses every request under /down.
const reply = {
  choices: [{ message: { role: "assistant", content: "We open at 9." }, finish_reason: "stop" }],
  usage: { prompt_tokens: 12, completion_tokens: 5, total_tokens: 17 },
};
require("http").createServer((request, response) => {
  const isDown = request.url.startsWith("/down");
  response.writeHead(isDown ? 400 : 200, { "content-type": "application/json" });
  response.end(JSON.stringify(isDown ? { error: { message: "the grader is down" } } : reply));
}).listen(8123, "127.0.0.1");
