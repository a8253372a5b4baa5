import { Button, type ButtonProps } from "@mantine/core";
import { Link } from "react-router";
import { useRights } from "../people/rights";

export function NewRunButton(props: ButtonProps) {
  return useRights().trains && <Button component={Link} to="/new" {...props} />;
}
