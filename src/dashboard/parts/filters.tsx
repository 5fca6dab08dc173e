import { distinct } from "../figures.js";
import { capital } from "../format.js";
import { hrefWith, setParams } from "../route.js";

/** A choice of one type or queue, kept in the URL. */
export function Filter({ name, value = "", options }: { name: string; value?: string; options: string[] }) {
  return (
    <select
      aria-label={capital(name)}
      value={value}
      onChange={({ currentTarget }) => setParams({ [name]: currentTarget.value })}
    >
      {distinct(["", value, ...options]).map((option) => (
        <option key={option} value={option}>
          {option || `All ${name}s`}
        </option>
      ))}
    </select>
  );
}

export function Pager({ page, next }: { page: string | undefined; next: string | undefined }) {
  if (!page && !next) return null;
  return (
    <nav class="actions pager" aria-label="Pages" onClickCapture={() => scrollTo(0, 0)}>
      {page && (
        <a class="button" href={hrefWith({})}>
          Newest
        </a>
      )}
      {next && (
        <a class="button" href={hrefWith({ page: next })}>
          Older
        </a>
      )}
    </nav>
  );
}
