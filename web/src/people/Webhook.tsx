import { Button, TextInput } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useMutation, useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { DeleteButton } from "../components/DeleteButton";
import { type Fields, NEEDED, RequestForm } from "../components/Form";
import { Loaded, Panel } from "../components/layout";
import { Entries, Entry } from "./Entries";
import { useRights } from "./rights";

export function Webhook() {
  const { runsCode } = useRights();
  const webhook = useQuery({ queryKey: ["webhook"], queryFn: () => answer(api.GET("/api/webhook")), staleTime: 0 });
  const test = useMutation({
    mutationFn: () => answer(api.POST("/api/webhook/test")),
    onSuccess: ({ host }) => notifications.show({ message: `${host} took the message.` }),
    onSettled: () => webhook.refetch(),
  });
  const set = (field: Fields) => answer(api.PUT("/api/webhook", { body: { url: field("url") } }));
  const remove = () => answer(api.DELETE("/api/webhook")).then(() => webhook.refetch());
  const where = runsCode ? "Slack, Discord or any other address" : "Slack or Discord";
  return (
    <Panel title="Webhook" about={`Tells ${where} when a run of yours finishes or fails.`}>
      <Loaded query={webhook} height={40}>
        {({ host, problem }) => (
          <Entries label="Webhook">
            {host && (
              <Entry title={host} about={problem && `It did not take the last message: ${problem}`}>
                <Button size="xs" variant="default" loading={test.isPending} onClick={() => test.mutate()}>
                  Send a test
                </Button>
                <DeleteButton size="xs" verb="Remove" what="your webhook" remove={remove}>
                  Nothing more is sent to it.
                </DeleteButton>
              </Entry>
            )}
          </Entries>
        )}
      </Loaded>
      <RequestForm send={set} button="Save the webhook">
        <TextInput label="Address" name="url" type="url" placeholder="https://" autoComplete="off" {...NEEDED} />
      </RequestForm>
    </Panel>
  );
}
