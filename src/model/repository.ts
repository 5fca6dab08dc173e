import { InvalidInputError } from "./errors.js";
import { checkName } from "./text.js";

const EXPLICIT = /^(?:(?:https?|ssh):\/\/[^/]+|file:\/\/)\/+[^/]/i;
const SCP = /^([\w.-]+@[\w.-]+):\/?([^/].*)$/;
const SHORTHAND = /^[a-z\d-]+(?:\.[a-z\d-]+)+(?::\d+)?(?:\/[^/]+){2,}$/i;

/** Gives the identity under which a repository is stored and matched. It reads no file and asks no host. */
export function normalizeRepository(value: unknown, path: string): string {
  const identity = expand(checkName(value, path).trim());
  // The value is not quoted, since a repository's URL may hold a token.
  if (!identity || /[\s\p{Cc}\\?#]|\/\.\.?(\/|$|\.git$)/u.test(identity) || !URL.canParse(identity)) {
    throw new InvalidInputError(
      path,
      'expected "host.tld/owner/name", "user@host:path", or an http, https, ssh or file:/// URL with a path',
    );
  }
  if (new URL(identity).password) throw new InvalidInputError(path, "holds a password; give the URL without it");
  return identity;
}

function expand(text: string): string | undefined {
  if (EXPLICIT.test(text)) return text;
  if (SCP.test(text)) return text.replace(SCP, "ssh://$1/$2");
  const short = text.replace(/\/$/, "");
  return SHORTHAND.test(short) ? `https://${short.replace(/\.git$/, "")}.git` : undefined;
}
