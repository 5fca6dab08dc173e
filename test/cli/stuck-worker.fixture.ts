import { createApp } from "jobwire";
import { stuck } from "./jobs.fixture.js";

await (await createApp({ database: process.argv[2], jobs: [stuck], lease: "2s" })).work();
