import type { ClaimedJob } from "../rows.js";

const FIELDS = 8;
const PLAIN = [1, 0, 0, 0, 0, null, null, null, null];

/**
 * Claimed jobs travel as one text, since a row of sixteen columns costs both ends more than running a quick job does.
 * Each field is a line. The last is JSON, and is empty unless the job has something that few do.
 */
export function packed(now: string): string {
  return `concat_ws(
    E'\\n', id, epoch, rank, ${now} - ready_at, lane, case when strpos(tenant, E'\\n') = 0 then tenant else '' end, input,
    case when attempt - 1 + linked + stepped + log_bytes + revision = 0 and coalesce(options, principal, row_id) is null
        and strpos(tenant, E'\\n') = 0
      then ''
      else json_build_array(attempt, linked, stepped, log_bytes, revision, options, principal, row_id, row_table, tenant)::text
    end
  )`;
}

/** A piece of a split keeps the whole text alive, and workers remember lanes and tenants for long. */
function copy(piece: string): string {
  return Buffer.from(piece).toString();
}

export function unpack(text: string | null | undefined): ClaimedJob[] {
  const fields = text?.split("\n") ?? [];
  const jobs: ClaimedJob[] = [];
  for (let at = 0, lane = "", tenant = ""; at < fields.length; at += FIELDS) {
    // Neighbours share their strings, which makes each later lookup by them a comparison of pointers.
    if (fields[at + 4] !== lane) lane = copy(fields[at + 4] as string);
    if (fields[at + 5] !== tenant) tenant = copy(fields[at + 5] as string);
    const rest = fields[at + 7] ? JSON.parse(fields[at + 7] as string) : PLAIN;
    jobs.push({
      id: Number(fields[at]),
      epoch: Number(fields[at + 1]),
      rank: Number(fields[at + 2]),
      waited: Number(fields[at + 3]),
      lane,
      tenant: rest[9] ?? tenant,
      input: fields[at + 6] as string,
      attempt: rest[0],
      linked: rest[1],
      stepped: rest[2],
      logBytes: rest[3],
      revision: rest[4],
      options: rest[5],
      principal: rest[6],
      rowId: rest[7],
      rowTable: rest[8],
    });
  }
  return jobs;
}
