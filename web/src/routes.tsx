import { createBrowserRouter } from "react-router";
import { Broken, NotFound, Shell } from "./components/Shell";
import { DatasetPage } from "./datasets/DatasetPage";
import { DatasetsPage } from "./datasets/DatasetsPage";
import { NewRunPage } from "./form/NewRunPage";
import { HomePage } from "./home/HomePage";
import { MachinesPage } from "./machines/MachinesPage";
import { AccountPage } from "./people/AccountPage";
import { PeoplePage } from "./people/PeoplePage";
import { RunPage } from "./run/RunPage";
import { ComparePage } from "./runs/ComparePage";
import { RunsPage } from "./runs/RunsPage";
import { SweepPage } from "./sweeps/SweepPage";
import { SweepsPage } from "./sweeps/SweepsPage";

const pages = [
  { index: true, Component: HomePage },
  { path: "new", Component: NewRunPage },
  { path: "runs", Component: RunsPage },
  { path: "runs/:id/:tab?", Component: RunPage },
  { path: "compare", Component: ComparePage },
  { path: "datasets", Component: DatasetsPage },
  { path: "datasets/:reference", Component: DatasetPage },
  { path: "sweeps", Component: SweepsPage },
  { path: "sweeps/:id", Component: SweepPage },
  { path: "machines", Component: MachinesPage },
  { path: "people", Component: PeoplePage },
  { path: "account", Component: AccountPage },
  { path: "*", Component: NotFound },
];

export const router = createBrowserRouter(
  [{ Component: Shell, children: [{ ErrorBoundary: Broken, children: pages }] }],
  {
    basename: new URL(document.baseURI).pathname.replace(/(.)\/$/, "$1"),
  },
);
