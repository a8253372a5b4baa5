import { Button, Group, Loader, Progress, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { answer, api } from "../api/client";
import { useJob } from "../api/queries";
import { whole } from "../lib/format";
import { useActions } from "../people/rights";
import { Note } from "./layout";

export function Working({ doing, share, children }: { doing: string; share: number | null; children?: ReactNode }) {
  return (
    <Stack gap="xs">
      <Group gap="xs" wrap="nowrap">
        <Loader size={14} />
        <Text flex={1} role="status">
          {doing}
        </Text>
        {children}
      </Group>
      <Progress size={5} value={100 * (share ?? 0)} aria-label="Progress" />
    </Stack>
  );
}

export function JobProgress({ id, doing }: { id: string; doing: string }) {
  const job = useJob(id).data;
  const { may } = useActions("job", id);
  const cancel = useMutation({
    mutationFn: () => answer(api.POST("/api/jobs/{job}/cancel", { params: { path: { job: id } } })),
  });
  if (job?.state === "failed") return <Note tone="failed">{job.reason}</Note>;
  return (
    <Working
      doing={job?.total ? `${doing}: ${whole(job.done)} of ${whole(job.total)}` : doing}
      share={job?.total ? job.done / job.total : null}
    >
      {may("cancel") && (
        <Button variant="default" size="compact-xs" onClick={() => cancel.mutate()}>
          Cancel
        </Button>
      )}
    </Working>
  );
}
