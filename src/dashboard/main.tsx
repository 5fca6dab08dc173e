import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/controls.css";
import "./styles/parts.css";
import "./styles/tables.css";
import "./styles/overview.css";
import "./styles/job.css";
import { render } from "preact";
import { api } from "./api.js";
import { Loaded } from "./parts/loaded.js";
import { Shell } from "./shell.js";
import { restoreTheme } from "./theme.js";
import { useData } from "./use-data.js";

function Dashboard() {
  const session = useData("caller", api.signIn, Number.POSITIVE_INFINITY);
  if (session.value) return <Shell />;
  return (
    <main class="gate">
      <h1>jobwire</h1>
      <Loaded data={session}>{() => null}</Loaded>
    </main>
  );
}

restoreTheme();
render(<Dashboard />, document.getElementById("root") as HTMLElement);
