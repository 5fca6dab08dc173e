import { core } from "./core.js";
import { http } from "./http.js";
import { scale } from "./scale.js";
import { scheduling } from "./scheduling.js";
import { soak } from "./soak.js";
import { varied } from "./varied.js";

export const suites = { core, scale, scheduling, varied, http, sustained: [soak] };

export const workloads = Object.values(suites).flat();
