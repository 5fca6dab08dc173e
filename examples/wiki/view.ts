import { html } from "hono/html";
import { TABLE, WHOLE } from "./jobs/rows.js";
import { USERS } from "./users.js";

export const view = (user: string, csrfToken: string) => html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>Wiki admin</title>
  <link rel="icon" href="data:,">
  <link rel="stylesheet" href="/style.css">
  <script src="/jobs/browser.js"></script>
  <script type="module" src="/table.js"></script>
</head>
<body>
  <header>
    <h1>Wiki admin</h1>
    <label>Acting as
      <select id="user" autocomplete="off">
        ${USERS.map((name) => html`<option ${name === user ? "selected" : ""}>${name}</option>`)}
      </select>
    </label>
    <a href="/jobs/">Dashboard</a>
  </header>
  <main>
    <table data-jobwire-table="${TABLE}" data-jobwire-csrf="${csrfToken}" data-whole="${WHOLE}">
      <thead><tr><th>Space</th><th class="pages">Pages</th><th>Jobs</th></tr></thead>
    </table>
    <section id="archives" hidden><h2>Archives</h2><ul></ul></section>
  </main>

  <template id="row">
    <tbody>
      <tr>
        <th scope="row"><button class="name" aria-expanded="false"></button></th>
        <td class="pages"></td>
        <td data-jobwire-actions><div class="buttons"><button>Rename</button></div></td>
      </tr>
      <tr class="detail" hidden><td colspan="3"></td></tr>
    </tbody>
  </template>
  <template id="log">
    <jobwire-log></jobwire-log>
    <p class="idle">The log of this row's job appears here.</p>
  </template>
  <template id="rename">
    <jobwire-log job="space.rename" label="Move the pages"
      fields='[{ "name": "to", "label": "New name, or a space to merge into", "required": true }]'></jobwire-log>
  </template>
</body>
</html>`;
