import { schemaOf } from "../engine/commands.js";
import { draftAll } from "../engine/draft.js";
import { type Answer, type AskWait, stands, type Wait } from "../engine/wait.js";
import type { AnyJob } from "../model/definition.js";
import { type Duration, milliseconds } from "../model/duration.js";
import { ConfigError, InvalidInputError } from "../model/errors.js";
import { jsonSchemaOf, validate } from "../model/schema.js";
import { checkName } from "../model/text.js";
import { decode, encode } from "../model/values.js";
import { shown } from "./journal.js";
import type { Recorded } from "./recorder.js";
import { digest, type Scope } from "./scope.js";
import type { AskOptions } from "./types.js";

const MAX_ADDRESSEES = 1000;

/** Gives the record that ends a wait, suspending the job if there is none yet. `describe` may give one at once. */
async function waitFor(
  scope: Scope,
  path: string,
  kind: Wait["kind"],
  describe: () => Promise<Wait | Recorded>,
): Promise<Recorded> {
  const { journal } = scope.run;
  const step = journal.currentStep;
  if (step !== undefined) {
    throw new ConfigError(
      `job.${kind}("${shown(path)}") was called inside the step "${shown(step)}", which cannot suspend. Move the call out of the step.`,
    );
  }
  const recorded = journal.find(path, kind);
  if (recorded) return journal.inOrder(recorded).then(() => recorded);
  const wait = await journal.during(describe());
  if ("at" in wait) return wait;
  if (!journal.mayProceed()) return scope.halt();
  const ended = journal.wait(wait);
  return journal.recorder.waitInPlace ? ended : scope.halt();
}

const timeoutOf = (timeout: Duration | undefined): number | undefined =>
  timeout === undefined ? undefined : milliseconds(timeout, "timeout");

export async function sleep(scope: Scope, name: string, duration: Duration): Promise<void> {
  const path = scope.claim(name, "use job.each");
  await waitFor(scope, path, "sleep", async () => ({
    kind: "sleep",
    name: path,
    timeout: milliseconds(duration, "duration"),
  }));
}

export async function receive(
  scope: Scope,
  name: string,
  { key, timeout }: { key?: string | number; timeout?: Duration } = {},
): Promise<unknown> {
  const { journal, definition } = scope.run;
  const schema = schemaOf(definition, "messages", name);
  const path = scope.claim(name, "pass a `key`", key);
  const ended = await waitFor(scope, path, "receive", async () => ({
    kind: "receive",
    name: path,
    message: name,
    key: key?.toString(),
    timeout: timeoutOf(timeout),
  }));
  return journal.during(Promise.resolve(validate(schema, decode(journal.replay(ended)), "message")));
}

export async function ask(
  scope: Scope,
  name: string,
  prompt: unknown,
  options: AskOptions<unknown> = {},
): Promise<unknown> {
  const { journal, identity, definition } = scope.run;
  const schema = schemaOf(definition, "questions", name);
  const path = scope.claim(name, "pass a `key`", options.key);

  const ended = await waitFor(scope, path, "ask", async (): Promise<AskWait | Recorded> => {
    const to = addressees(options.to);
    const { jobId, scope: loop } = scope.rest ?? { jobId: Number(identity.id), scope: "" };
    const rest = { jobId, name: `${loop}/?${digest(`${definition.name}\0${name}`)}` };
    const standing = String(jobId) === identity.id ? journal.recorder.recorded.get(rest.name) : undefined;
    if (stands(standing, to)) return { ...standing, name: path };

    const shownPrompt = await validate(definition.questions?.[name]?.prompt, prompt, "prompt");
    const fallback = "default" in options ? encode(options.default, "default") : undefined;
    if (fallback !== undefined) await validate(schema, options.default, "default");
    if (identity.options.unattended) {
      if (fallback === undefined)
        throw new ConfigError(
          `Nobody can answer "${name}", since the job is not interactive. Give job.ask a \`default\`.`,
        );
      return { name: path, kind: "ask", value: JSON.stringify({ value: fallback } satisfies Answer), at: Date.now() };
    }
    const timeout = timeoutOf(options.timeout);
    return {
      kind: "ask",
      name: path,
      question: name,
      prompt: encode(shownPrompt, "prompt"),
      schema: jsonSchemaOf(schema),
      to,
      fallback,
      rest,
      timeout,
    };
  });

  const { value, by, timedOut }: Answer = JSON.parse(ended.value as string);
  scope.answers.set(path, { by, at: new Date(ended.at), timedOut: timedOut === true });
  journal.replay(ended);
  return journal.during(Promise.resolve(validate(schema, decode(value as string), "answer")));
}

function addressees(to: string | readonly string[] | undefined): string[] | undefined {
  if (to === undefined) return undefined;
  const principals = [...new Set([to].flat())];
  if (principals.length === 0 || principals.length > MAX_ADDRESSEES)
    throw new InvalidInputError("to", `expected 1 to ${MAX_ADDRESSEES} principals`);
  return principals.map((principal) => checkName(principal, "to"));
}

export async function children(
  scope: Scope,
  kind: "call" | "map",
  name: string,
  child: AnyJob,
  inputs: readonly unknown[],
): Promise<unknown[]> {
  const { journal, identity } = scope.run;
  const path = scope.claim(name, "use job.map");
  const rest = kind === "map" ? { jobId: Number(identity.id), scope: path } : scope.rest;
  const ended = await waitFor(scope, path, kind, async () => {
    const drafter = journal.recorder.childDrafter(child, { name: path, kind }, rest);
    const drafts = await draftAll(inputs, () => (kind === "map" ? drafter : (input) => drafter(input)));
    return { kind, name: path, drafts, levels: scope.progress.enclosing };
  });
  journal.replay(ended);
  const results = await journal.during(journal.recorder.childResults(path));
  if (results.length !== inputs.length) {
    throw new ConfigError(`The inputs of map("${name}") have changed since it began. Make the array inside job.step.`);
  }
  return results.map((text) => decode(text));
}
