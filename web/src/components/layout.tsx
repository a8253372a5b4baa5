/** The few shapes that every page is made of. */
import { Box, type BoxProps, Button, Group, Skeleton, Stack, Text, ThemeIcon, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, Info, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import type { State } from "../api/client";

type Children = { children?: ReactNode };

export function Page(props: { title: string; beside?: ReactNode; about?: ReactNode; actions?: ReactNode } & Children) {
  useDocumentTitle(`${props.title} · Stoker`);
  return (
    <Stack>
      <Group justify="space-between" align="flex-start">
        <Box miw={0}>
          <Group gap="sm" mih={36}>
            <Title order={1}>{props.title}</Title>
            {props.beside}
          </Group>
          {props.about && (
            <Text c="dimmed" component="div" style={{ overflowWrap: "anywhere" }}>
              {props.about}
            </Text>
          )}
        </Box>
        <Group gap="xs">{props.actions}</Group>
      </Group>
      {props.children}
    </Stack>
  );
}

export function Panel(props: { title?: string; about?: ReactNode; actions?: ReactNode; flush?: boolean } & Children) {
  return (
    <section className={props.flush ? "panel flush" : "panel"}>
      {props.title && (
        <Group component="header" justify="space-between" align="flex-start" gap="xs" mb={props.flush ? 4 : "sm"}>
          <Box flex="1 1 150px" miw={0}>
            <Title order={2}>{props.title}</Title>
            {props.about && (
              <Text size="xs" c="dimmed" mt={2}>
                {props.about}
              </Text>
            )}
          </Box>
          {props.actions}
        </Group>
      )}
      {props.children}
    </section>
  );
}

/** As many columns of at least `width` as fit. With `fit`, a short row stretches to the full width. */
export function Tiles({ width, fit, children, ...box }: { width?: number; fit?: boolean } & Children & BoxProps) {
  return (
    <Box className={fit ? "tiles fit" : "tiles"} __vars={{ "--tile": width ? `${width}px` : undefined }} {...box}>
      {children}
    </Box>
  );
}

export function Figures({ of }: { of: (readonly [string, ReactNode, string?])[] }) {
  return (
    <dl className="figures">
      {of.map(([label, value, note], place) => (
        <div key={place}>
          {/* A long key breaks between its words. */}
          <dt>{label.split(/(?<=[._/])/).flatMap((word, at) => [word, <wbr key={at} />])}</dt>
          <dd>
            {value}
            {note && <small>{note}</small>}
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** A table that scrolls by itself when it does not fit. */
export function Rows({
  label,
  head,
  height,
  children,
}: { label: string; head: ReactNode[]; height?: number } & Children) {
  return (
    <Box className="scrolls" mah={height} role="group" aria-label={label} tabIndex={0}>
      <table className="rows" aria-label={label}>
        <thead>
          <tr>
            {head.map((cell, place) => (
              <th key={place}>{cell}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </Box>
  );
}

export function Row({ cells }: { cells: ReactNode[] }) {
  return (
    <tr>
      {cells.map((cell, place) => (
        <td key={place}>{cell}</td>
      ))}
    </tr>
  );
}

export function Note({ tone, children, ...box }: { tone: State } & Children & BoxProps) {
  return (
    <Box
      className="note"
      role={tone === "failed" ? "alert" : "status"}
      __vars={{ "--tone": `var(--${tone})` }}
      {...box}
    >
      {tone === "failed" || tone === "paused" ? <CircleAlert size={16} /> : <Info size={16} />}
      <div>{children}</div>
    </Box>
  );
}

export function Empty(props: { icon: LucideIcon; title: string; action?: ReactNode } & Children) {
  return (
    <Stack className="panel" align="center" ta="center" gap="xs" py={48}>
      <ThemeIcon size={44} radius="xl" variant="light" color="gray">
        <props.icon size={21} />
      </ThemeIcon>
      <Title order={2}>{props.title}</Title>
      {props.children && (
        <Text c="dimmed" maw={480}>
          {props.children}
        </Text>
      )}
      {props.action && (
        <Group mt="xs" justify="center">
          {props.action}
        </Group>
      )}
    </Stack>
  );
}

/** What was loaded stays on screen while the server is away. A refusal replaces it. */
export function Loaded<T>(props: { query: UseQueryResult<T>; height?: number; children: (data: T) => ReactNode }) {
  const { data, error, refetch } = props.query;
  if (data !== undefined && !error?.status) return props.children(data);
  if (!error) return <Skeleton height={props.height ?? 200} radius={10} role="status" aria-label="Loading" />;
  return (
    <Note tone="failed">
      <Group justify="space-between" gap="xs">
        {error.message}
        <Button variant="default" size="compact-xs" onClick={() => void refetch()}>
          Try again
        </Button>
      </Group>
    </Note>
  );
}
