import { Button, Group, Menu, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { ChevronDown, Download } from "lucide-react";
import { useEffect } from "react";
import { address, answer, api, type Schemas } from "../api/client";
import { useJob } from "../api/queries";
import { Note } from "../components/layout";
import { save } from "../lib/save";

type Format = Schemas["ExportRequest"]["format"];

const FORMATS: [Format, string, string][] = [
  ["onnx", "ONNX", "Runs anywhere, without PyTorch"],
  ["safetensors", "Safetensors", "For Stoker, to predict or to train further"],
  ["folder", "Transformers folder", "With its tokenizer, as a zip archive"],
  ["adapter", "PEFT adapter", "Only what was learnt, as a zip archive"],
];

/** The download begins by itself when the export has been made. */
export function Export({ model, formats }: { model: string; formats: Format[] }) {
  const start = useMutation({
    mutationFn: (format: Format) => answer(api.POST("/api/models/exports", { body: { model, format } })),
  });
  const job = useJob(start.data?.id).data ?? start.data;
  const made = job?.state === "finished" ? job.id : null;
  useEffect(() => {
    if (made) save(address(["models", "files", made]), "");
  }, [made]);
  return (
    <>
      <Group ml="auto">
        <Menu>
          <Menu.Target>
            <Button
              size="xs"
              leftSection={<Download size={14} />}
              rightSection={<ChevronDown size={14} />}
              loading={start.isPending || job?.state === "queued" || job?.state === "running"}
            >
              Download the model
            </Button>
          </Menu.Target>
          <Menu.Dropdown>
            {FORMATS.filter(([format]) => formats.includes(format)).map(([format, label, about]) => (
              <Menu.Item key={format} onClick={() => start.mutate(format)}>
                {label}
                <Text size="xs" c="dimmed">
                  {about}
                </Text>
              </Menu.Item>
            ))}
          </Menu.Dropdown>
        </Menu>
      </Group>
      {job?.state === "failed" && (
        <Note tone="failed" w="100%">
          {job.reason}
        </Note>
      )}
    </>
  );
}
