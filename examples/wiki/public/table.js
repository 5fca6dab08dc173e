// This draws an ordinary table. Keys, streams, progress, questions and re-attaching are all jobwire's.
const { helpers } = Jobwire;

const table = document.querySelector("table");
const drawn = new Map();

const copyOf = (template) => document.getElementById(template).content.cloneNode(true);
const jobButton = (label, job) => helpers.jobButton({ label, ...helpers.rowJob(job) });

function drawRow(id) {
  const body = copyOf("row").firstElementChild;
  const [row, detail] = body.rows;
  const panel = detail.cells[0];
  const [name, rename] = row.querySelectorAll("button");
  const whole = id === table.dataset.whole;

  row.dataset.jobwireRowId = id;
  panel.dataset.jobwireDetailFor = id;
  name.textContent = whole ? "Whole wiki" : id;
  rename.before(jobButton("Check links", "space.check"));
  if (whole) rename.replaceWith(jobButton("Back up", "wiki.backup"));
  else rename.after(jobButton("Export", "space.export"));

  function show(template) {
    panel.replaceChildren(template ? copyOf(template) : "");
    detail.hidden = !template;
    name.ariaExpanded = Boolean(template);
  }
  name.onclick = () => show(detail.hidden && "log");
  rename.onclick = () => {
    show("rename");
    requestAnimationFrame(() => panel.querySelector("input")?.focus());
  };
  // The rename form shows renames only, so it gives way when another job takes the row.
  table.addEventListener("jobwire:start", ({ detail: job }) => {
    if (job.rowId === id && job.action !== "space.rename" && !detail.hidden) show("log");
  });
  return body;
}

function drawArchive({ name, bytes }) {
  const link = Object.assign(document.createElement("a"), { href: `/archives/${encodeURIComponent(name)}` });
  link.textContent = link.download = name;
  const item = document.createElement("li");
  item.append(link, ` ${Math.ceil(bytes / 1000).toLocaleString()} kB`);
  return item;
}

async function refresh() {
  const { rows, archives } = await (await fetch("/contents")).json();
  let next = null;
  for (const { id } of rows.toReversed()) {
    if (!drawn.has(id)) drawn.set(id, table.insertBefore(drawRow(id), next));
    next = drawn.get(id);
  }
  // A space that was renamed keeps its row until a reload, so that its outcome and its log can be read.
  const counts = new Map(rows.map(({ id, pages }) => [id, pages]));
  for (const [id, body] of drawn) {
    body.classList.toggle("gone", !counts.has(id));
    body.querySelector(".pages").textContent = (counts.get(id) ?? 0).toLocaleString();
  }
  document.querySelector("#archives ul").replaceChildren(...archives.map(drawArchive));
  document.querySelector("#archives").hidden = archives.length === 0;
}

document.querySelector("#user").onchange = ({ target }) => {
  // biome-ignore lint/suspicious/noDocumentCookie: older browsers have no cookieStore
  document.cookie = `user=${target.value}; SameSite=Strict`;
  location.reload();
};
table.addEventListener("jobwire:end", refresh);
refresh();
