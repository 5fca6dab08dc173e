import * as jobwire from "./index.js";
import { learnBase } from "./rows.js";

learnBase((document.currentScript as HTMLScriptElement | null)?.src);
Object.assign(globalThis, { Jobwire: { ...jobwire } });
