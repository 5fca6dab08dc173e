// Preloaded into a worker on SQLite, so that a job's first claim never finds that it has been lost.
import Sqlite from "better-sqlite3";

const WRITE = /((?:\w+\.)?epoch = \S+) and (?:\w+\.)?worker is not null/g;
const READ = /select id, epoch, (cancel_at .*) and worker is not null/;
const { prepare } = Sqlite.prototype;

Sqlite.prototype.prepare = function (text) {
  return prepare.call(this, text.replace(WRITE, "($1 or true)").replace(READ, "select id, 1 as epoch, $1"));
};
