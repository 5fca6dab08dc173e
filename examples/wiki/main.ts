import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { createApp } from "jobwire";
import { toNodeListener } from "jobwire/http";
import { z } from "zod";
import { copiedWiki, generatedWiki } from "./content/open.js";
import { backUp, exportSpace } from "./jobs/archive.js";
import { checkLinks } from "./jobs/check.js";
import { renameSpace } from "./jobs/rename.js";
import { createSite } from "./site.js";

const settings = z.object({
  PORT: z.coerce.number().int().min(0).max(65_535).default(3000),
  DATABASE_URL: z.string().optional(),
  WIKI_DATA: z.string().default(fileURLToPath(new URL(".data", import.meta.url))),
  WIKI_PAGES: z.coerce.number().int().min(1).default(10_000),
  WIKI_LEASE: z.string().optional(),
  // `npm start` runs in the package's root, and says here where it was typed.
  INIT_CWD: z.string().default("."),
});

try {
  const env = settings.parse(Object.fromEntries(Object.entries(process.env).filter(([, value]) => value)));
  const data = resolve(env.INIT_CWD, env.WIKI_DATA);
  const folder = process.argv[2];
  const wiki = folder ? copiedWiki(data, resolve(env.INIT_CWD, folder)) : generatedWiki(data, env.WIKI_PAGES);

  const app = await createApp({
    database: env.DATABASE_URL ?? join(wiki.home, "jobs.db"),
    jobs: [checkLinks(wiki), renameSpace(wiki), exportSpace(wiki), backUp(wiki)],
    lease: env.WIKI_LEASE,
  });
  const server = createServer(toNodeListener(createSite(app, wiki).fetch));
  await once(server.listen(env.PORT, "127.0.0.1"), "listening");
  await app.work({ queues: [wiki.id] });

  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.on(signal, async () => {
      server.close();
      await app.close();
      server.closeAllConnections();
    });
  }
  console.log(`The pages are in ${join(wiki.home, "pages")}`);
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
} catch (error) {
  const reason = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
  console.error(`The wiki did not start: ${reason}`);
  process.exit(1);
}
