// The API workload's tool loop, with no framework, on kept-alive connections.
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");

const agent = new http.Agent({ keepAlive: true });

function post(url, body) {
  return new Promise((resolve, reject) => {
    const options = { method: "POST", agent, headers: { "content-type": "application/json" } };
    const request = http.request(url, options, (reply) => {
      const chunks = [];
      reply.on("data", (chunk) => chunks.push(chunk));
      reply.on("end", () => resolve(JSON.parse(Buffer.concat(chunks))));
    });
    request.on("error", reject).end(JSON.stringify(body));
  });
}

module.exports = class {
  constructor(options) {
    this.config = options.config;
  }

  id() {
    return "bench";
  }

  async callApi(prompt, { vars: { fixtures } }) {
    const { url, tools } = this.config;
    const workspace = fs.mkdtempSync(path.join(os.tmpdir(), "bench-"));
    const inside = (name) => path.join(workspace, name);
    for (const [name, text] of Object.entries(fixtures)) fs.writeFileSync(inside(name), text);
    const messages = [{ role: "user", content: prompt }];
    for (;;) {
      const { message } = (await post(`${url}/chat/completions`, { model: "bench", messages, tools })).choices[0];
      messages.push(message);
      if (!message.tool_calls) break;
      for (const call of message.tool_calls) {
        const input = JSON.parse(call.function.arguments);
        let content = "written";
        if (call.function.name === "read_file") content = fs.readFileSync(inside(input.path), "utf8");
        else fs.writeFileSync(inside(input.path), input.content);
        messages.push({ role: "tool", tool_call_id: call.id, content });
      }
    }
    const output = fs.readFileSync(inside("out.txt"), "utf8");
    fs.rmSync(workspace, { recursive: true });
    return { output };
  }
};
