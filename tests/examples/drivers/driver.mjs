import { createInterface } from "node:readline";
import { BcidClient } from "../../../examples/node/client.mjs";

const bci = await BcidClient.connect(...process.argv.slice(2));
for await (const line of createInterface({ input: process.stdin })) {
  const { commands, event, timeout } = JSON.parse(line);
  bci.timeout = timeout ?? bci.timeout;
  const replies = commands.map((command) => bci.ask("onset" in command ? { ...command, onset: bci.now } : command));
  if (timeout) continue;
  const outcomes = await Promise.all(replies.map((reply) => reply.catch(({ code }) => ({ error: code }))));
  if (event) outcomes.push(await bci.nextEvent(({ type }) => type === event));
  console.log(JSON.stringify(outcomes));
}
bci.close();
