import { useMemo, useState } from "preact/hooks";
import { Icon } from "./icon.js";
import { Card } from "./layout.js";
import { report } from "./toasts.js";

/** Colouring a value of megabytes would freeze the page. */
const SHOWN_CHARS = 20_000;
const TOKEN = /("(?:[^"\\]|\\.)*":?|true|false|null|-?\d[\d.e+-]*)/;

export function ValueCard({ title, value }: { title: string; value: unknown }) {
  const [whole, setWhole] = useState(false);
  const text = useMemo(() => JSON.stringify(value, null, 2), [value]);
  const coloured = useMemo(() => colour(text?.slice(0, SHOWN_CHARS) ?? ""), [text]);
  if (text === undefined || value === null) return null;
  return (
    <Card title={title} actions={<Copy what={title.toLowerCase()} text={text} />}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <pre class="code" tabIndex={0}>
        {whole ? text : coloured}
      </pre>
      {text.length > SHOWN_CHARS && !whole && (
        <button type="button" class="more" onClick={() => setWhole(true)}>
          Show the rest
        </button>
      )}
    </Card>
  );
}

function colour(text: string) {
  const kindOf = (token: string) => (token.endsWith(":") ? "key" : token.startsWith('"') ? "string" : "literal");
  return text.split(TOKEN).map((part, n) => (n % 2 ? <span class={kindOf(part)}>{part}</span> : part));
}

/** Browsers offer the clipboard only to secure pages. */
export function Copy({ what, text }: { what: string; text: string }) {
  if (!navigator.clipboard) return null;
  const copy = () => report(navigator.clipboard.writeText(text), `Copied the ${what}.`);
  return (
    <button type="button" class="quiet" aria-label={`Copy the ${what}`} onClick={copy}>
      <Icon name="copy" />
    </button>
  );
}
