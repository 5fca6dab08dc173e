import { createApp } from "jobwire";

/** As a development server does, this evaluates the module again and leaves the old one running. */
async function load(version) {
  const { greet } = await import(`./jobs.mjs?version=${version}`);
  const app = await createApp({ database: process.env.DATABASE_URL, jobs: [greet] });
  const worker = await app.work();
  const { id } = await app.start(greet, { name: "Ada" });
  for await (const event of app.events(id)) if (event.question) break;
  return worker.id;
}

process.send([await load(1), await load(2), await load(2)]);
