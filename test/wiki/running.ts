import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Locator, Page } from "playwright-core";
import { Wiki } from "../../examples/wiki/content/wiki.js";
import { freePort, spawnChild, type TestStore, tempDir } from "../support/index.js";

/** The example as `npm start` runs it, in a process that a test may kill. */
export async function startExample(store: TestStore, { folder, pages }: { folder?: string; pages?: number }) {
  const env = {
    PORT: String(await freePort()),
    DATABASE_URL: store.name === "postgres" ? await store.database() : "",
    WIKI_DATA: tempDir(),
    WIKI_PAGES: String(pages ?? ""),
    WIKI_LEASE: "1s",
  };
  async function launch() {
    const child = spawnChild(new URL("../../examples/wiki/main.ts", import.meta.url), {
      env,
      args: folder ? [folder] : [],
    });
    await child.line("Open http");
    return child;
  }
  const example = {
    child: await launch(),
    url: `http://127.0.0.1:${env.PORT}`,
    wiki: new Wiki(join(env.WIKI_DATA, readdirSync(env.WIKI_DATA)[0] ?? "")),
    async start() {
      example.child = await launch();
    },
  };
  return example;
}

/** A row with its detail panel. */
export const rowOf = (page: Page, id: string): Locator => page.locator(`tbody:has([data-jobwire-row-id="${id}"])`);

export const click = (row: Locator, name: string): Promise<void> =>
  row.getByRole("button", { name, exact: true }).click();

export const shows = (row: Locator, text: string | RegExp): Promise<void> =>
  row.getByText(text).filter({ visible: true }).first().waitFor({ timeout: 45_000 });

export const logOf = (row: Locator): Promise<string[]> => row.locator("[role=log] [data-level]").allTextContents();

export async function rename(row: Locator, to: string): Promise<void> {
  await click(row, "Rename");
  await row.getByRole("textbox").fill(to);
  await click(row, "Move the pages");
}
