import express from "express";
import { defineJob } from "jobwire";
import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { axeViolations } from "../support/browser.js";
import { proxyTo, sqlite, stores } from "../support/index.js";
import { press, shows, visit } from "./browser.js";
import { approve, charge, greet, jobs, listen, listenerOf, reaches, serve, tallied } from "./site.js";

const listedTypes = (page: Page) => page.locator("tbody .job-link strong").allTextContents();

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

describe.each(stores)("the dashboard on $name", ({ open }) => {
  test("starts a job from its form, and counts it on the overview", async () => {
    const app = await open({ jobs });
    await app.work();
    const page = await visit((await serve(app)).url, "olga");
    await shows(page, "No jobs yet");
    await page.getByRole("link", { name: "Types" }).click();
    await page.getByRole("link", { name: "Start greet" }).click();

    await page.getByLabel("Name").fill("two words");
    await press(page, "Start the job");
    await shows(page, "input.name: must be one word");
    await page.getByLabel("Name").fill("Ada");
    await press(page, "Start the job");
    await shows(page, '"Hello Ada"');
    expect((await app.list({ states: ["succeeded"] })).jobs).toMatchObject([{ tenantId: "acme", principal: "olga" }]);

    await page.getByRole("link", { name: "Overview" }).click();
    await expect.poll(() => page.locator(".legend dd").first().textContent()).toBe("1");
  });

  test("retries and cancels in bulk, each only the jobs that it applies to", async () => {
    const app = await open({ jobs });
    await app.work();
    const failed = await app.startMany(charge, [undefined, undefined]);
    const later = await app.start(greet, { name: "a" }, { delay: "1h" });
    for (const { id } of failed) await reaches(app, id, "failed");
    const page = await visit(`${(await serve(app)).url}/#/jobs`, "root");

    await page.getByLabel("Select every job on this page").check();
    await press(page, "Retry 2");
    await shows(page, "Retried 2 jobs.");
    for (const { id } of failed) await reaches(app, id, "succeeded");

    await page.getByLabel(`Select job ${later.id}`, { exact: true }).check();
    await press(page, "Cancel 1");
    expect(await axeViolations(page)).toEqual([]);
    await press(page, "Go back");
    expect((await app.get(later.id))?.state).toBe("scheduled");
    await press(page, "Cancel 1");
    await press(page, "Cancel 1 job");
    await reaches(app, later.id, "cancelled");
  });
});

test("filters, search and paging live in the URL", async () => {
  const app = await sqlite.open({ jobs });
  await app.start(charge, undefined, { key: "order 7", delay: "1h" });
  await app.startMany(greet, Array(50).fill({ name: "a" }));
  const page = await visit(`${(await serve(app)).url}/#/jobs`, "root");

  await page.getByRole("link", { name: "Older" }).click();
  await expect.poll(() => listedTypes(page)).toEqual(["charge"]);
  await page.getByLabel("Type", { exact: true }).selectOption("greet");
  await expect.poll(() => listedTypes(page)).toHaveLength(50);
  await page.getByRole("link", { name: "Scheduled" }).click();
  await shows(page, "No job matches");
  await page.getByRole("link", { name: "Clear the filters" }).click();
  await expect.poll(() => listedTypes(page)).toHaveLength(50);

  await page.keyboard.press("/");
  await page.keyboard.type('key:"order 7"\n');
  await expect.poll(() => listedTypes(page)).toEqual(["charge"]);
  expect(await page.locator("input:focus").count()).toBe(1);
  await page.reload();
  await expect.poll(() => listedTypes(page)).toEqual(["charge"]);
  expect(await page.getByRole("searchbox").inputValue()).toBe('key:"order 7"');

  await page.getByRole("searchbox").fill("after:soon");
  await page.keyboard.press("Enter");
  await shows(page, "createdAfter: expected a time");
  await page.goBack();
  await expect.poll(() => listedTypes(page)).toEqual(["charge"]);
  expect(await page.getByRole("searchbox").inputValue()).toBe('key:"order 7"');
});

test("a job's page follows it live, through a cut connection, and keeps its text as text", async () => {
  const markup = '<img src=x onerror="alert(1)">';
  const halfway = gate();
  const build = defineJob("build", {
    async run(_, job) {
      job.log.info(markup);
      job.progress.push(4).next("Packages");
      job.progress.push(2).next("Compiling");
      await halfway.opened;
      job.log.warn("Second line");
      job.emit("answer", "Hel");
      job.emit("answer", "lo");
      return job.call("welcome", greet, { name: "child" });
    },
  });
  const app = await sqlite.open({ jobs: [build, greet] });
  await app.work();
  const { id } = await app.start(build, markup);
  const proxy = await proxyTo((await serve(app)).url);
  const page = await visit(`${new URL(proxy.url).origin}/#/jobs/${id}`, "root");

  await page.getByRole("progressbar", { name: "Compiling" }).waitFor();
  await shows(page.getByRole("log"), markup);
  proxy.cut();
  await shows(page, "Reconnecting…");
  halfway.open();
  await shows(page, '"Hello child"');
  await shows(page.getByRole("table", { name: "Children" }), "Succeeded");
  await shows(page.locator(".timeline"), "welcome");
  await expect
    .poll(async () => (await page.locator(".log > div > span").allTextContents()).map((line) => line.trim()))
    .toEqual([markup, "Second line", "Hello"]);
  expect(await page.locator("img").count()).toBe(0);
});

test("a failed job shows its causes, and is followed again after a retry", async () => {
  const app = await sqlite.open({ jobs });
  await app.work();
  const { id } = await app.start(charge, undefined);
  const page = await visit(`${(await serve(app)).url}/#/jobs/${id}`, "root");

  await shows(page, "insufficient funds");
  await press(page, "Retry");
  await shows(page.getByRole("log"), "Charged at last");
  await shows(page, '"paid"');
  await expect
    .poll(async () => (await page.locator(".timeline .label").allTextContents()).map((label) => label.trim()))
    .toEqual(["Waited", "Attempt 1", "reserve", "Attempt 2"]);
});

test("a long log opens at its end, and gives earlier lines on request", async () => {
  const chatty = defineJob("chatty", {
    run(_, job) {
      for (let n = 1; n <= 1500; n++) job.log.info(`line ${n}.`);
    },
  });
  const app = await sqlite.open({ jobs: [chatty] });
  await app.work();
  const { id } = await app.start(chatty, undefined);
  await app.result(id);
  const page = await visit(`${(await serve(app)).url}/#/jobs/${id}`, "root");

  await shows(page, "line 1500.");
  await page.getByLabel("Filter the log").fill("line 1.");
  await shows(page, "No line matches.");
  await press(page, "Show earlier lines");
  await shows(page.getByRole("log"), "line 1.");
});

test("a waiting job says what holds it", async () => {
  const app = await sqlite.open({ jobs });
  await app.work({ queues: ["default"] });
  const first = await app.start(charge, undefined);
  const { id } = await app.start(greet, { name: "a" }, { after: [first.id] });
  const page = await visit(`${(await serve(app)).url}/#/jobs/${id}`, "root");

  await shows(page, "Waiting for its prerequisites.");
  await page.getByRole("table", { name: "Prerequisites" }).getByRole("link").click();
  await shows(page, "No live worker takes this job");
  await press(page, "Cancel");
  await press(page, "Cancel the job");
  await reaches(app, first.id, "cancelled");
});

test("someone who is no operator answers from the inbox by keyboard, and sees only their own", async () => {
  const app = await sqlite.open({ jobs });
  await app.work();
  const ask = async (title: string, principal: string, to?: string) => {
    const { id } = await app.start(approve, { title, to }, { tenant: "acme", principal });
    await reaches(app, id, "asking");
    return id;
  };
  const addressed = await ask("For Ann?", "bob", "ann");
  await ask("Bob's own?", "bob");
  const page = await visit((await serve(app)).url, "ann");

  await page.getByLabel("Note").fill("Looks good");
  await ask("Ann's own?", "ann");
  await shows(page, "Ann's own?");
  expect(await page.locator("legend").allTextContents()).toEqual(["For Ann?", "Ann's own?"]);
  expect(await page.getByRole("navigation").getByRole("link").allTextContents()).toEqual([
    "Jobs",
    expect.stringMatching(/^Inbox/),
  ]);
  await page.keyboard.press("Enter");
  expect(await app.result(addressed)).toEqual({ note: "Looks good" });
  await expect.poll(() => page.locator("legend").allTextContents()).toEqual(["Ann's own?"]);
});

test("an operator of every tenant narrows to one and pauses queues, and an operator of one cannot", async () => {
  const app = await sqlite.open({ jobs });
  await app.start(greet, { name: "a" }, { tenant: "acme" });
  await app.start(charge, undefined, { tenant: "globex" });
  const { url } = await serve(app);
  const page = await visit(url, "root");

  await shows(page, "No worker takes charge, greet.");
  await page.getByLabel("Tenant").fill("globex");
  await page.keyboard.press("Enter");
  await shows(page, "No worker takes charge.");
  await page.getByRole("link", { name: "Jobs", exact: true }).click();
  await expect.poll(() => listedTypes(page)).toEqual(["charge"]);

  await page.getByRole("link", { name: "Queues" }).click();
  await press(page, "Pause billing");
  await expect.poll(() => app.queues.paused()).toEqual(["billing"]);
  const other = await visit(`${url}/#/queues`, "olga");
  await shows(other.getByRole("row", { name: "billing" }), "Paused");
  expect(await other.getByRole("table").getByRole("button").count()).toBe(0);
  await press(page, "Resume billing");
  await expect.poll(() => app.queues.paused()).toEqual([]);
});

test("it works under a base path and a mount path, with or without a final slash", async () => {
  const app = await sqlite.open({ jobs });
  await app.work();
  const { id } = await app.start(charge, undefined);
  await tallied(app, 1);
  const url = await listen(express().use("/admin", listenerOf(app, { basePath: "/jobs" })));
  for (const path of ["/admin/jobs", "/admin/jobs/"]) {
    const page = await visit(`${url}${path}#/jobs/${id}`, "root");
    await shows(page.locator(".timeline"), "reserve");
  }
});

test("it says when the caller is unknown, a job is missing or the server is gone, and recovers", async () => {
  const app = await sqlite.open({ jobs });
  await app.start(greet, { name: "a" });
  const { url } = await serve(app);
  const stranger = await visit(url, "stranger");
  await shows(stranger, "You are not signed in");
  expect(await axeViolations(stranger)).toEqual([]);

  const page = await visit(`${url}/#/jobs/404404`, "root");
  await shows(page, "Not found");
  await page.getByRole("link", { name: "Jobs", exact: true }).click();
  await expect.poll(() => listedTypes(page)).toEqual(["greet"]);
  await page.context().setOffline(true);
  await shows(page, "This is out of date.");
  expect(await listedTypes(page)).toEqual(["greet"]);
  await page.context().setOffline(false);
  await page.getByText("This is out of date.").waitFor({ state: "detached" });
});

test("the theme follows the system until it is switched, and is remembered", async () => {
  const page = await visit((await serve(await sqlite.open({ jobs }))).url, "root", { colorScheme: "dark" });
  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  const dark = await background();
  await press(page, "Switch between light and dark");
  await page.reload();
  expect(await background()).not.toBe(dark);
  await press(page, "Switch between light and dark");
  expect(await background()).toBe(dark);
});
