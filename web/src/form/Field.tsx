import { Autocomplete, Textarea, TextInput } from "@mantine/core";
import { ChevronsUpDown } from "lucide-react";
import type { ReactNode } from "react";
import type { Form } from "./draft";
import type { FormField } from "./written";

type Option = string | { group: string; items: string[] };

interface Props {
  field: FormField;
  value: string;
  onChange: (text: string) => void;
  error?: string;
  placeholder?: string;
  options?: Option[];
  describeOption?: (option: string) => ReactNode;
}

/** Even a choice is free text, so that any field can take a comma list. */
export function Field({
  field,
  value,
  onChange,
  error,
  placeholder = field.placeholder,
  describeOption,
  ...rest
}: Props) {
  const options = rest.options ?? field.options;
  const shared = {
    label: field.label,
    name: field.key,
    description: field.description,
    inputWrapperOrder: ["label", "input", "error", "description"] as ("label" | "input" | "error" | "description")[],
    autoComplete: "off",
    spellCheck: false,
    value,
    error,
    placeholder,
  };
  if (field.shape === "mapping") {
    return (
      <Textarea
        {...shared}
        placeholder="name=value, one on each line"
        autosize
        minRows={2}
        style={{ gridColumn: "1 / -1" }}
        classNames={{ input: "mono" }}
        onChange={(event) => onChange(event.target.value)}
      />
    );
  }
  if (!options.length) return <TextInput {...shared} onChange={(event) => onChange(event.target.value)} />;
  return (
    <Autocomplete
      {...shared}
      data={options}
      filter={({ options: all }) => all}
      renderOption={describeOption && (({ option }) => describeOption(option.value))}
      openOnFocus={false}
      rightSection={<ChevronsUpDown size={13} />}
      rightSectionPointerEvents="none"
      onChange={onChange}
      // After a comma, a choice is added to those that are there.
      onOptionSubmit={(option) => /,\s*$/.test(value) && queueMicrotask(() => onChange(`${value.trimEnd()} ${option}`))}
    />
  );
}

export function SpecField({ form, name, ...rest }: { form: Form; name: string } & Partial<Props>) {
  const field = form.fields.find(({ key }) => key === name);
  if (!field) return null;
  const [value, placeholder] = [form.typed[name] ?? "", form.draft?.defaults[name]];
  const onChange = (text: string) => form.set({ [name]: text });
  return <Field {...{ field, value, placeholder, onChange }} error={form.problem(name)} {...rest} />;
}
