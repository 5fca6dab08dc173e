import { InvalidInputError } from "../model/errors.js";
import { checkName } from "../model/text.js";

// Matched on the text as given: `new URL` would quietly drop an empty query or fragment and resolve "..".
const TENANT_URL = /^(https?:\/\/[^/@?#\\\s]+)\/([^/?#\\\s]+)$/i;
const BASE_PATH = /^(\/(?!(\.|%2e){1,2}(\/|$))[^/?#\\\s]+)*\/?$/i;

/** The address of the query route. No error repeats the URL, which may hold a password. */
export function queryEndpoint(url: unknown, basePath: unknown = ""): string {
  const [, origin = "", segment = ""] = TENANT_URL.exec(url instanceof URL ? url.href : String(url)) ?? [];
  const tenant = decode(segment);
  if (!URL.canParse(origin) || /^\s*$|^\.\.?$|\//.test(tenant)) {
    throw new InvalidInputError(
      "url",
      "expected an HTTP or HTTPS address whose only path segment is the tenant, with no credentials, query or fragment",
    );
  }
  if (typeof basePath !== "string" || !BASE_PATH.test(basePath)) {
    throw new InvalidInputError("basePath", 'expected a path such as "/jobs"');
  }
  return `${origin}${basePath.replace(/\/$/, "")}/v1/tenants/${encodeURIComponent(checkName(tenant, "url"))}/jobs/query`;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return "";
  }
}
