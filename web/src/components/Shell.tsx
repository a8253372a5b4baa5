import {
  ActionIcon,
  Button,
  Group,
  useComputedColorScheme,
  useMantineColorScheme,
  VisuallyHidden,
} from "@mantine/core";
import { useMediaQuery } from "@mantine/hooks";
import { Compass, Moon, Plus, Sun, TriangleAlert } from "lucide-react";
import { Link, NavLink, Outlet, ScrollRestoration, useRouteError } from "react-router";
import { useConnection } from "../api/live";
import { ANNOUNCER } from "../lib/announce";
import logo from "../logo.svg";
import { AccountMenu } from "../people/AccountMenu";
import { useRights } from "../people/rights";
import { SignIn } from "../people/SignIn";
import { Empty, Note, Page } from "./layout";
import { NewRunButton } from "./NewRunButton";

const SECTIONS = {
  "/": "Home",
  "/runs": "Runs",
  "/sweeps": "Sweeps",
  "/datasets": "Datasets",
  "/machines": "Machines",
};

export function Shell() {
  const connection = useConnection();
  const isSignedOut = connection === "signed out";
  const sections = useRights().isAdmin ? { ...SECTIONS, "/people": "People" } : SECTIONS;
  const { setColorScheme } = useMantineColorScheme();
  const other = useComputedColorScheme() === "dark" ? "light" : "dark";
  // On a phone it has a line of its own. Moved by a style, it would be out of the Tab key's order.
  const isNarrow = useMediaQuery("(max-width: 48em)", false, { getInitialValueInEffect: false });
  const nav = (
    <nav aria-label="Sections">
      {Object.entries(isSignedOut ? {} : sections).map(([path, label]) => (
        <NavLink key={path} to={path}>
          {label}
        </NavLink>
      ))}
    </nav>
  );
  return (
    <>
      <header className="bar">
        <div className="bar-inside">
          <Button className="skip" size="xs" onClick={() => document.querySelector("main")?.focus()}>
            Skip to the content
          </Button>
          <Link to="/" className="brand">
            <img src={logo} alt="" width={26} height={26} />
            Stoker
          </Link>
          {!isNarrow && nav}
          <Group ml="auto" gap="xs">
            <ActionIcon
              variant="subtle"
              color="gray"
              size="lg"
              aria-label={`Use the ${other} theme`}
              onClick={() => setColorScheme(other)}
            >
              {other === "dark" ? <Moon size={17} /> : <Sun size={17} />}
            </ActionIcon>
            {!isSignedOut && <AccountMenu />}
            {!isSignedOut && (
              <NewRunButton size="xs" fz="sm" leftSection={<Plus size={15} />}>
                New run
              </NewRunButton>
            )}
          </Group>
          {isNarrow && nav}
        </div>
      </header>
      <main className="page" tabIndex={-1}>
        {connection === "lost" && (
          <Note tone="paused" mb="md">
            The server does not answer. Runs go on without it, and this page will catch up by itself.
          </Note>
        )}
        {isSignedOut ? <SignIn /> : <Outlet />}
      </main>
      <VisuallyHidden id={ANNOUNCER} aria-live="polite" />
      <ScrollRestoration />
    </>
  );
}

export function NotFound() {
  return (
    <Page title="Not found">
      <Empty
        icon={Compass}
        title="There is no page at this address"
        action={
          <Button component={Link} to="/">
            Go home
          </Button>
        }
      />
    </Page>
  );
}

export function Broken() {
  return (
    <Page title="Something broke">
      <Empty
        icon={TriangleAlert}
        title="This page could not be shown"
        action={<Button onClick={() => location.reload()}>Reload</Button>}
      >
        {String(useRouteError())}
      </Empty>
    </Page>
  );
}
