// A worker and nothing else, since the benchmark's own modules would count as its memory. It prints 100 samples.
import { createApp, defineJob } from "jobwire";

const [database, count] = [process.argv[2], Number(process.argv[3])];
const sizes: number[] = [];
let runs = 0;
const job = defineJob("bench.job0", {
  run() {
    if (++runs >= (count * (sizes.length + 1)) / 100) sizes.push(process.memoryUsage.rss());
    if (runs === count) app.close().then(() => console.log(JSON.stringify(sizes)));
  },
});
const app = await createApp({ database, jobs: [job] });
await app.work({ concurrency: 100 });
