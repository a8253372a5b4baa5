import { createTheme, type CSSVariablesResolver } from "@mantine/core";
import type { MouseEvent } from "react";

/** A double click is one click. Its second would repeat a request, or hit the button that has taken the first's place. */
function ignoreRepeat(click: MouseEvent) {
  if (click.detail > 1) {
    click.preventDefault();
    click.stopPropagation();
  }
}

// Mantine keeps the small buttons inside fields from the keyboard.
const reachable = (label: string) => ({ tabIndex: 0, "aria-hidden": false, "aria-label": label });

export const theme = createTheme({
  fontFamily: "'Inter Variable', system-ui, sans-serif",
  primaryColor: "ember",
  primaryShade: 7,
  defaultRadius: "md",
  cursorType: "pointer",
  respectReducedMotion: true,
  colors: {
    ember: [
      "#fff6ee",
      "#ffead6",
      "#fed3ab",
      "#fdb777",
      "#fb9a4b",
      "#f67c26",
      "#e2600f",
      "#c2410c",
      "#a3360d",
      "#7f2c10",
    ],
    dark: [
      "#e6e7ea",
      "#c3c6cc",
      "#9fa4ad",
      "#8b909a",
      "#363a42",
      "#2b2e35",
      "#22252b",
      "#1a1c21",
      "#141519",
      "#0f1013",
    ],
  },
  headings: {
    fontWeight: "600",
    sizes: { h1: { fontSize: "1.4rem" }, h2: { fontSize: "0.925rem" }, h3: { fontSize: "0.85rem" } },
  },
  components: {
    Text: { defaultProps: { size: "sm" } },
    Button: { defaultProps: { onClickCapture: ignoreRepeat } },
    Anchor: { defaultProps: { size: "sm" } },
    Select: { defaultProps: { clearButtonProps: reachable("Clear") } },
    Pill: { defaultProps: { removeButtonProps: reachable("Remove") } },
    PasswordInput: { defaultProps: { visibilityToggleFocusable: true } },
    // Its placeholder would be a child that is no item, which a screen reader cannot place.
    Menu: { defaultProps: { position: "bottom-end", shadow: "md", withInitialFocusPlaceholder: false } },
    Modal: { defaultProps: { centered: true, closeButtonProps: { "aria-label": "Close" } } },
    Notification: { defaultProps: { closeButtonProps: { "aria-label": "Close" } } },
    Pagination: {
      defaultProps: { size: "sm", getControlProps: (control: string) => ({ "aria-label": `To the ${control} page` }) },
    },
  },
});

// Mantine's own greys and reds are too faint for small text.
export const variables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--mantine-color-text": "#1c1f24",
    "--mantine-color-dimmed": "#5f6672",
    "--mantine-color-placeholder": "#6f7682",
    "--mantine-color-error": "#c22525",
  },
  dark: { "--mantine-color-error": "#ff8787" },
});
