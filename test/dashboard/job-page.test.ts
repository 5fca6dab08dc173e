import { defineJob } from "jobwire";
import { expect, test } from "vitest";
import { proxyTo, sqlite } from "../support/index.js";
import { press, shows, visit } from "./browser.js";
import { approve, charge, greet, jobs, reaches, serve } from "./site.js";

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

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

test("markup in a job's title stays text wherever the job is shown", async () => {
  const title = '</span><img src=x onerror="alert(1)"><marquee>Q3</marquee>';
  const app = await sqlite.open({ jobs });
  await app.work();
  const { id } = await app.start(approve, { title: "Publish?", to: "root" }, { metadata: { title } });
  await reaches(app, id, "asking");
  // The list shows a title only for a job with nothing more pressing to say.
  await app.result((await app.start(greet, { name: "a" }, { metadata: { title } })).id);
  const { url } = await serve(app);

  for (const route of ["jobs", "inbox", `jobs/${id}`]) {
    const page = await visit(`${url}/#/${route}`, "root");
    // A job's own page gives its metadata as JSON.
    await shows(page, route.includes("/") ? JSON.stringify(title) : title);
    expect(await page.locator("img, marquee").count(), route).toBe(0);
  }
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
