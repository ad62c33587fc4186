// A tool round trip with OpenAI's Node client, which runs the loop itself.

import assert from "node:assert/strict";
import OpenAI from "openai";

const [baseURL, manner, listed, question] = process.argv.slice(2);
const calls = [];
const tools = JSON.parse(listed).map((tool) => {
  const run = (input) => {
    calls.push([tool.function.name, input]);
    return "17 degrees, cloudy";
  };
  return { ...tool, function: { ...tool.function, function: run, parse: JSON.parse } };
});

const client = new OpenAI({ baseURL, apiKey: "unused", maxRetries: 0 });
const messages = [{ role: "user", content: question }];
const runner = client.chat.completions.runTools({ model: "crp", messages, tools, stream: manner === "streamed" });
assert.match(await runner.finalContent(), /17/);
assert.deepEqual(calls, [["get_weather", { city: "Oslo" }]]);
