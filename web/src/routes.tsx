import { createBrowserRouter } from "react-router";
import { Broken, NotFound, Shell } from "./components/Shell";
import { RunPage } from "./run/RunPage";
import { RunsPage } from "./runs/RunsPage";

const pages = [
  { index: true, Component: RunsPage },
  { path: "runs", Component: RunsPage },
  { path: "runs/:id/:tab?", Component: RunPage },
  { path: "*", Component: NotFound },
];

export const router = createBrowserRouter(
  [{ Component: Shell, children: [{ ErrorBoundary: Broken, children: pages }] }],
  {
    basename: new URL(document.baseURI).pathname.replace(/(.)\/$/, "$1"),
  },
);
