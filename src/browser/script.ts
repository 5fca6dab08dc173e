import * as jobwire from "./index.js";

Object.assign(globalThis, { Jobwire: { ...jobwire } });
