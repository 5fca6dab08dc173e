import { defineJob } from "jobwire";
import { z } from "zod";

export const greet = defineJob("greet", {
  input: z.object({ name: z.string() }),
  questions: { shout: { answer: z.boolean() } },
  async run({ name }, job) {
    const text = `Hello, ${name}`;
    return (await job.ask("shout", "Shout it?")) ? text.toUpperCase() : text;
  },
});
