import { expect } from "vitest";

/** Uses the site of ./project/site.mjs as a browser would: the dashboard, the script, a start, a stream, an answer. */
export async function visit(base: string): Promise<void> {
  for (const url of [base, `${base}/`]) expect(await (await fetch(url)).text()).toContain("<title>jobwire</title>");
  expect(await (await fetch(`${base}/browser.js`)).text()).toContain("Jobwire");
  expect(await (await fetch(`${base}/openapi.json`)).json()).toHaveProperty("paths");

  const { csrfToken } = await (await fetch(`${base}/v1/caller`)).json();
  const post = (path: string, body: unknown) =>
    fetch(base + path, {
      method: "POST",
      headers: { "content-type": "application/json", "x-csrf-token": csrfToken },
      body: JSON.stringify(body),
    });
  const started = await post("/v1/start/greet", { input: { name: "Ada" } });
  expect(started.status).toBe(202);
  const { jobId, streamUrl, statusUrl } = await started.json();

  // The job ends only after its question has come down the stream, so a server that buffers would hang here.
  const stream = (await fetch(new URL(streamUrl, base))).body as ReadableStream;
  let text = "";
  let answered = false;
  for await (const chunk of stream.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (answered || !text.includes("Shout it?")) continue;
    answered = true;
    const { question } = await (await fetch(new URL(statusUrl, base))).json();
    expect((await post(`/v1/jobs/${jobId}/answer`, { questionId: question.id, value: true })).status).toBe(200);
  }
  expect(text).toMatch(/event: result\n.*"HELLO, ADA"/s);
}
