import { Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { answer, api, type RunDetail } from "../api/client";
import { Loaded } from "../components/layout";
import { Sequences } from "./Sequences";

export function Texts({ run }: { run: RunDetail }) {
  const texts = useQuery({
    queryKey: ["logged texts", run.id],
    queryFn: () => answer(api.GET("/api/runs/{run}/texts", { params: { path: { run: run.id } } })),
    meta: { follows: [`run ${run.id}`], pace: 1000 },
  });
  const draw = ({ text }: { text: string }) => (
    <Text dir="auto" style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
      {text}
    </Text>
  );
  return <Loaded query={texts}>{(all) => <Sequences of={all} width={340} draw={draw} />}</Loaded>;
}
