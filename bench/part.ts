// The process that `launch` starts.
import { launch, type Task } from "./launch.js";
import type { Context } from "./types.js";
import { workloads } from "./workloads/index.js";

const task: Task = JSON.parse(process.argv[2] as string);
const reply = (value?: unknown) => process.send?.({ value });
process.on("disconnect", () => process.exit());

const helpers: ReturnType<typeof launch>[] = [];
const context: Context = {
  ...task,
  size: (count) => Math.ceil(count * task.scale),
  async spawn(part) {
    const helper = launch({ ...task, part });
    helpers.push(helper);
    await helper.reply();
    return helper;
  },
};

const contender = workloads.find(({ name }) => name === task.workload)?.contenders(task.store)[task.contender];
const helper = contender?.helpers?.[task.part];
if (helper) {
  const methods = await helper(context);
  process.on("message", async (method: string) => reply(await methods[method]?.()));
  reply();
} else {
  const figures = await contender?.[task.part as "prepare" | "measure" | "verify"]?.(context);
  await Promise.all(helpers.map(({ end }) => end()));
  reply(figures ?? []);
}
