/** Where the keyboard's focus goes when the view changes under it. */
import { useDidUpdate } from "@mantine/hooks";
import { useRef } from "react";

// These lie over the view, and the focus goes back from them to where it came from.
const LAYER = "[role=dialog], [role=menu], .mantine-Notification-root";

const isUsable = (element: Element) => element.isConnected && !element.matches(":disabled");

/** An element and all that holds it. The neighbours of a row come before its table. */
function placesAround(element: Element | null): Element[] {
  if (!element) return [];
  const neighbours = element.matches("tr, li") ? [element.nextElementSibling, element.previousElementSibling] : [];
  return [element, ...neighbours.flatMap((each) => each ?? []), ...placesAround(element.parentElement)];
}

function focus(element: HTMLElement) {
  if (element.tabIndex < 0 && !element.hasAttribute("tabindex")) {
    element.tabIndex = -1;
    element.addEventListener("blur", () => document.hasFocus() && element.removeAttribute("tabindex"));
  }
  element.focus({ preventScroll: true });
}

/**
 * When what has the focus is removed or disabled, the nearest place around it takes the focus, and gives it back if it
 * can. Never another button: the next Enter would press one that nobody chose, such as Cancel in the place of Pause.
 */
export function keepFocus() {
  let places: Element[] = [];
  let holder: Element | undefined;
  document.addEventListener("focusin", ({ target }) => {
    if (target === holder || !(target instanceof Element)) return;
    const layer = target.closest(LAYER);
    // Within a dialog only the dialog itself will do, or the next Tab could lead out of it.
    const behind = places.filter((each) => each.isConnected && !layer?.contains(each));
    places = layer ? [target, layer, ...behind] : placesAround(target);
    holder = target;
  });
  new MutationObserver(() => {
    if (!holder || (isUsable(holder) && holder !== document.activeElement)) return;
    const best = places.find(isUsable);
    if (best && best !== holder) focus((holder = best) as HTMLElement);
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["disabled"] });
}

/** A ref for the part of a view that answers to `question`. Each new one brings the view and the focus there. */
export function useAnswerPlace(question: unknown, block: ScrollLogicalPosition) {
  const place = useRef<HTMLDivElement>(null);
  useDidUpdate(() => {
    place.current?.scrollIntoView({ block });
    if (place.current?.contains(document.activeElement) === false) focus(place.current);
  }, [question]);
  return place;
}
