// A simulated support bot, as a promptfoo provider. BROKEN, or `broken` in its config, makes it forget refunds.
const ANSWERS = { refund: "Refunds take 5 days.", hours: "We open at 9.", ship: "We ship by post." };

module.exports = class {
  constructor(options) {
    this.config = options.config || {};
    this.calls = 0;
  }

  id() {
    return "simulated-bot";
  }

  async callApi(prompt) {
    if (++this.calls > Number(process.env.STOP_AFTER)) {
      process.kill(process.pid, "SIGINT");
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
    if (prompt.includes("crash")) return { error: "the bot crashed" };
    if (prompt.includes("leak")) return { error: `refused ${this.config.headers["X-Team-Token"]}` };
    if (prompt.includes("order 7")) {
      const call = { name: "find_order", arguments: '{"id": 7}' };
      return { output: [{ id: "call-1", type: "function", function: call }] };
    }
    const topic = Object.keys(ANSWERS).find((word) => prompt.includes(word));
    const forgets = topic === "refund" && (this.config.broken || process.env.BROKEN);
    const output = forgets || !topic ? "I do not know." : ANSWERS[topic];
    return { output, cost: 0.001, tokenUsage: { prompt: 12, completion: 5, total: 17, numRequests: 1 } };
  }
};
