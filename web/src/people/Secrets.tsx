import { PasswordInput, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { DeleteButton } from "../components/DeleteButton";
import { type Fields, NEEDED, RequestForm } from "../components/Form";
import { Loaded, Panel } from "../components/layout";
import { Entries, Entry } from "./Entries";

export function Secrets() {
  const secrets = useQuery({
    queryKey: ["secrets"],
    queryFn: () => answer(api.GET("/api/secrets")),
    staleTime: 0,
  });
  const at = (name: string) => ({ params: { path: { name } } });
  const set = (field: Fields) =>
    answer(api.PUT("/api/secrets/{name}", { ...at(field("name")), body: { value: field("value") } }));
  const remove = (name: string) => answer(api.DELETE("/api/secrets/{name}", at(name))).then(() => secrets.refetch());
  return (
    <Panel title="Secrets" about="Variables that all your runs get. A value is never shown again, but can be replaced.">
      <Loaded query={secrets} height={40}>
        {(all) => (
          <Entries label="Secrets">
            {all.map(({ name }) => (
              <Entry key={name} title={name}>
                <DeleteButton size="xs" what={name} remove={() => remove(name)}>
                  Your runs go without it from their next attempt on.
                </DeleteButton>
              </Entry>
            ))}
          </Entries>
        )}
      </Loaded>
      <RequestForm send={set} button="Save the secret">
        <TextInput
          label="Variable"
          name="name"
          placeholder="HF_TOKEN"
          pattern="[A-Za-z_]\w*"
          title="Letters, digits and _, as in HF_TOKEN"
          autoComplete="off"
          {...NEEDED}
        />
        <PasswordInput label="Value" name="value" autoComplete="new-password" {...NEEDED} />
      </RequestForm>
    </Panel>
  );
}
