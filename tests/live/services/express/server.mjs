import { openai } from "@ai-sdk/openai";
import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import express from "express";
import { z } from "zod";

const lookup = tool({
  description: "The status of an order.",
  inputSchema: z.object({ order: z.string() }),
  execute: async ({ order }) => {
    if (order === "lost") throw new Error("no such order");
    return `${order} has shipped`;
  },
});

const app = express().use(express.json());
app.post("/api/chat", async (request, response) => {
  streamText({
    model: openai("gpt-4o-mini"),
    system: "You work for a shop.",
    messages: await convertToModelMessages(request.body.messages),
    tools: { lookup },
    stopWhen: stepCountIs(5),
  }).pipeUIMessageStreamToResponse(response);
});
app.listen(process.env.PORT ?? 3000, "127.0.0.1");
