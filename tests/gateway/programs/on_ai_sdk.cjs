const { writeFileSync } = require("node:fs");
const { openai } = require("@ai-sdk/openai");
const { stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const write = tool({
  inputSchema: z.object({ path: z.string(), text: z.string() }),
  execute: async ({ path, text }) => (writeFileSync(path, text), `wrote ${text}`),
});
const settings = { model: openai("gpt-4o"), tools: { write }, stopWhen: stepCountIs(5) };
streamText({ ...settings, prompt: process.argv[2] }).text.then(console.log);
