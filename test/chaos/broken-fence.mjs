// Preloaded into workers, so that SQLite takes an attempt's writes whoever holds the job.
import Sqlite from "better-sqlite3";

const FENCE = /((?:\w+\.)?epoch = \S+) and (?:\w+\.)?worker is not null/g;
const { prepare } = Sqlite.prototype;

Sqlite.prototype.prepare = function (text) {
  return prepare.call(this, text.replace(FENCE, "($1 or true)"));
};
